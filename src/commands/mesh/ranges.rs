//! Numbers in brackets, as Slurm and pdsh write lists of hosts: `rack[1-2]n[01-04,09]`.

/// More names than any mesh could test, so that a slip in a range cannot use up the memory.
pub const MOST_NAMES: usize = 4096;

/// The names that `pattern` stands for, in the order written. Leading zeros set the width.
pub fn expand(pattern: &str) -> Result<Vec<String>, String> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('[') {
        let (inside, after) = after.split_once(']').ok_or("a '[' is not closed")?;
        // An IPv6 address may be in brackets too.
        let choices = if inside.matches(':').count() > 1 { vec![inside.into()] } else { numbers(inside)? };
        if names.len() * choices.len() > MOST_NAMES {
            return Err(too_many());
        }
        names = names
            .iter()
            .flat_map(|name| choices.iter().map(move |choice| format!("{name}{before}{choice}")))
            .collect();
        rest = after;
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

pub fn too_many() -> String {
    format!("a mesh has at most {MOST_NAMES} hosts")
}

fn numbers(list: &str) -> Result<Vec<String>, String> {
    let mut all = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once(['-', ':']).unwrap_or((range, range));
        let (first, last) = (first.trim(), last.trim());
        let (Ok(from), Ok(to)) = (first.parse::<u32>(), last.parse::<u32>()) else {
            return Err("brackets hold numbers and ranges, as in node[01-16,20]".into());
        };
        if from > to {
            return Err(format!("the range runs backwards: write {last}-{first}"));
        }
        if all.len().saturating_add((to - from) as usize) >= MOST_NAMES {
            return Err(too_many());
        }
        let width = first.len().min(16);
        all.extend((from..=to).map(|number| format!("{number:0width$}")));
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
    fn broken_and_huge_ranges_are_refused() {
        for pattern in ["n[1-", "n[]", "n[a-c]", "n[3-1]", "n[0-4294967295]", "n[1-99][1-99]"] {
            assert!(expand(pattern).is_err(), "{pattern}");
        }
    }
}
