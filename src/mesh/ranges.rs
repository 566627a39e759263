//! Ranges in brackets, as Slurm and pdsh write them (`rack[1-2]n[01-04,09]`) and as Ansible does
//! (`n[01:15:2]`, `db-[a:f]`).
//!
//! The number and the length of the names are checked before any of them is built.

use super::hosts::literal;
use crate::failure::{Failure, Result, require, require_or};

/// This is more than any mesh could test, and keeps a mistake in a range from using up the memory.
const MOST_HOSTS: usize = 4096;
/// This is the limit of DNS.
const LONGEST_NAME: usize = 253;
const MOST_BRACKETS: usize = 8;

/// The names that `pattern` stands for, in the order written. Leading zeros set the width.
pub(crate) fn expand(pattern: &str) -> Result<Vec<String>> {
    let brackets = pattern.matches('[').count();
    require(brackets <= MOST_BRACKETS, format_args!("a name has at most {MOST_BRACKETS} pairs of brackets"))?;
    // A name takes one choice from each part. Text outside brackets is a part with one choice.
    let mut parts: Vec<Vec<String>> = Vec::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('[') {
        let (inside, after) = after.split_once(']').ok_or_else(|| Failure::usage("a '[' is not closed"))?;
        require_or(
            !inside.contains('['),
            "brackets cannot be nested",
            "write them side by side, as in r[1-2]n[1-4]",
        )?;
        let is_ipv6 = literal(inside).is_some_and(|address| address.is_ipv6());
        parts.extend([vec![before.into()], if is_ipv6 { vec![inside.into()] } else { choices(inside)? }]);
        check_count(parts.iter().map(Vec::len).product())?;
        rest = after;
    }
    parts.push(vec![rest.into()]);
    let longest: usize = parts.iter().filter_map(|part| part.iter().map(String::len).max()).sum();
    require(longest <= LONGEST_NAME, format_args!("a name has at most {LONGEST_NAME} characters"))?;

    let count: usize = parts.iter().map(Vec::len).product();
    let name = |index: usize| {
        let mut period = count;
        String::from_iter(parts.iter().map(|part| {
            period /= part.len();
            part[index / period % part.len()].as_str()
        }))
    };
    Ok((0..count).map(name).collect())
}

pub(crate) fn check_count(hosts: usize) -> Result<()> {
    require(hosts <= MOST_HOSTS, format_args!("a mesh has at most {MOST_HOSTS} hosts"))
}

fn choices(list: &str) -> Result<Vec<String>> {
    let malformed = || Failure::usage("brackets hold numbers and ranges, as in node[01-16,20]");
    let mut all = Vec::new();
    for range in list.split(',') {
        let (first, rest) = range.split_once(['-', ':']).unwrap_or((range, range));
        let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
        let (first, last) = (first.trim(), last.trim());
        let step = step.trim().parse().ok().filter(|step| *step > 0).ok_or_else(malformed)?;
        let letters = match (first.as_bytes(), last.as_bytes()) {
            ([from @ b'a'..=b'z'], [to @ b'a'..=b'z']) | ([from @ b'A'..=b'Z'], [to @ b'A'..=b'Z']) => {
                Some(*from..=*to)
            }
            _ => None,
        };
        let before = all.len();
        if let Some(letters) = letters.filter(|_| range.contains(':')) {
            all.extend(letters.step_by(step).map(|letter| char::from(letter).to_string()));
        } else {
            let (Ok(from), Ok(to)) = (first.parse::<u32>(), last.parse::<u32>()) else {
                return Err(malformed());
            };
            let width = first.len().min(16);
            all.extend(
                (from..=to).step_by(step).take(MOST_HOSTS + 1).map(|number| format!("{number:0width$}")),
            );
        }
        require_or(
            all.len() > before,
            "the range runs backwards",
            format_args!("write {last:.16}-{first:.16}"),
        )?;
        check_count(all.len())?;
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_width_and_multiply() {
        assert_eq!(expand("n[08-10,7]").unwrap(), ["n08", "n09", "n10", "n7"]);
        assert_eq!(expand("r[1-2]n[9:10].x").unwrap(), ["r1n9.x", "r1n10.x", "r2n9.x", "r2n10.x"]);
        assert_eq!(expand("[2001:db8::1]").unwrap(), ["2001:db8::1"]);
        assert_eq!(expand("2001:db8::[1-2]").unwrap(), ["2001:db8::1", "2001:db8::2"]);
    }

    #[test]
    fn ansible_ranges_have_steps_and_letters() {
        assert_eq!(expand("n[01:06:2]").unwrap(), ["n01", "n03", "n05"]);
        assert_eq!(expand("db-[a:c]").unwrap(), ["db-a", "db-b", "db-c"]);
    }

    #[test]
    fn broken_and_huge_ranges_are_refused() {
        for pattern in [
            "n[1-",
            "n[]",
            "n[a-c]",
            "n[3-1]",
            "n[c:a]",
            "n[1:3:0]",
            "n[[1-2]]",
            "n[0-4294967295]",
            "n[1-99][1-99]",
        ] {
            assert!(expand(pattern).is_err(), "{pattern}");
        }
    }
}
