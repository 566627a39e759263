//! Reads host files: plain lists, Ansible's INI inventories, the host files of MPICH and Open MPI,
//! genders, and Exadata's `cellip.ora`.
//!
//! A file is read in one of two ways. If it has attributes, each line has its hosts in the first field.
//! Otherwise it is a list, in which every word is a host. Punctuation decides which it is, and never
//! what a host is called. A line that could be read in two ways is refused with its number.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::host_lines::{FieldSplitter, QUOTES, entries, is_address, key, value, without_count};
use super::hosts::{HostList, MOST_WORDS};
use crate::failure::{Failure, Result, require, require_or};
use crate::text::decode;

const LARGEST_FILE_MIB: usize = 4;
const LONGEST_LINE_MIB: usize = 1;
/// These attributes give the address of their host.
const ADDRESS_KEYS: [&str; 3] = ["ansible_host", "ansible_ssh_host", "ifhn"];
/// On the first line of a list, these words name a column.
const COLUMN_NAMES: [&str; 7] = ["host", "hosts", "hostname", "name", "nodes", "nodelist", "address"];

/// A line that names hosts. It has at least one field and one entry.
struct HostLine {
    number: usize,
    fields: Vec<String>,
    entries: Vec<String>,
}

impl HostLine {
    /// Whether a host without an address is followed by an attribute that has a value.
    fn has_attribute(&self) -> bool {
        !self.fields[0].contains('=') && self.fields[1..].iter().any(|field| is_attribute(field))
    }

    fn is_of_mpi_or_ansible(&self) -> bool {
        self.fields[1..].iter().any(|field| key(field) == "slots" || ADDRESS_KEYS.contains(&key(field)))
    }

    /// Whether it is the `cell="ADDRESS;ADDRESS"` of `cellip.ora`.
    fn is_cell(&self) -> bool {
        let value = self.fields[0].strip_prefix("cell=");
        value.is_some_and(|value| value.contains(|it| it == ';' || QUOTES.contains(it)))
    }

    /// A cell has no name in the file, so its first address is also its login.
    fn cell_entry(&self) -> String {
        let addresses = Vec::from_iter(self.entries.iter().map(|it| without_count(value(it).unwrap_or(it))));
        format!("{}={}", addresses[0], addresses.join("+"))
    }

    /// Every word of a list is a host, unless the line could also be a row of a table or have a comment.
    fn listed_entries(&self, has_two_columns: bool) -> Result<Vec<String>> {
        require_or(
            !self.fields.iter().any(|field| field.starts_with(';')),
            "what follows ' ;' could be hosts or a comment",
            "put ',' before a host and '#' before a comment",
        )?;
        let entries = Vec::from_iter(self.entries.iter().map(|entry| without_count(entry).to_string()));
        let name = entries.iter().find(|entry| !is_address(entry) && !entry.contains('='));
        if let Some((name, address)) = name.zip(entries.iter().find(|entry| is_address(entry))) {
            let cause = format!("'{name:.80}' and '{address:.80}' could be one host or two");
            let cure = format!("write {name:.80}={address:.80}, or give each a line");
            return Err(Failure::usage(cause).cure(cure));
        }
        if let [_, second] = &self.fields[..] {
            require_or(
                !has_two_columns || second.contains(['@', '=']),
                format_args!("'{second:.80}' could be a host or a second column"),
                "put ',' before a host, '=' before an RDS address and '#' before anything else, \
                 or name the file 'genders' if it is one",
            )?;
        }
        Ok(entries)
    }
}

/// Whether a field is `KEY=VALUE`, and not `HOST=ADDRESS`. An address is an IP address, has several
/// rails, or begins with its host's name, as in `n1=n1-ib`.
fn is_attribute(field: &str) -> bool {
    let Some(value) = value(field) else { return false };
    let first = value.split([',', ';']).next().unwrap_or_default();
    let could_be_address = is_address(first) || first.contains('+') || first.starts_with(key(field));
    let is_genders_list = key(field).contains(',');
    !could_be_address || is_genders_list || ADDRESS_KEYS.contains(&key(field))
}

/// `-` stands for standard input.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    if source.take((LARGEST_FILE_MIB << 20) as u64 + 1).read_to_end(&mut bytes)? > LARGEST_FILE_MIB << 20 {
        return Err(io::Error::other(format!("a host file has at most {LARGEST_FILE_MIB} MiB")));
    }
    Ok(decode(bytes))
}

#[derive(Default)]
pub(crate) struct HostFile<'a> {
    name: &'a str,
    /// A line that repeats an earlier one is left out.
    lines: Vec<HostLine>,
    has_groups: bool,
    /// The first line that was taken for a comment because it begins with `;`.
    semicolon_comment: Option<usize>,
}

impl<'a> HostFile<'a> {
    pub(crate) fn parse(name: &'a str, text: &str) -> Result<Self> {
        let mut file = Self { name, ..Self::default() };
        let (mut splitter, mut seen, mut words) = (FieldSplitter::default(), HashSet::new(), 0);
        let mut section = Section::Hosts;
        for (text, number) in text.lines().zip(1..) {
            let refuse = |cause: String| Err(Failure::usage(cause).within(format_args!("{name}:{number}")));
            if text.len() > LONGEST_LINE_MIB << 20 {
                return refuse(format!("a line has at most {LONGEST_LINE_MIB} MiB"));
            } else if splitter.open_comment.is_none() && text.trim_start().starts_with(';') {
                file.semicolon_comment =
                    file.semicolon_comment.or_else(|| entries(text).first().map(|_| number));
                continue;
            }
            let fields = splitter.split(text, number);
            if let Some(next) = Section::begun_by(&fields).map_err(file.at(number))? {
                (section, file.has_groups) = (next, true);
            } else if section == Section::Hosts && !fields.is_empty() && seen.insert(text) {
                let entries = entries(&fields.join(" "));
                words += entries.len().max(fields.len());
                if words > MOST_WORDS {
                    return refuse(format!("a host file has at most {MOST_WORDS} words"));
                } else if !entries.is_empty() {
                    file.lines.push(HostLine { number, fields, entries });
                }
            }
        }
        match splitter.open_comment {
            Some(number) => Err(file.at(number)(Failure::usage("a '/*' is not closed").cure("add '*/'"))),
            None => Ok(file),
        }
    }

    pub(crate) fn add_to(&self, hosts: &mut HostList) -> Result<()> {
        let has_attributes =
            self.has_groups || self.is_named_genders() || self.lines.iter().any(HostLine::has_attribute);
        if !has_attributes {
            self.refuse_heading()?;
            self.refuse_doubtful_comment()?;
            self.refuse_repeated_column()?;
        }
        let has_two_columns = self.lines.len() > 1 && self.lines.iter().all(|line| line.fields.len() <= 2);
        let could_be_genders = !self.has_groups && !self.lines.iter().any(HostLine::is_of_mpi_or_ansible);
        let mut addresses = HashMap::new();
        for line in &self.lines {
            let entries = if has_attributes {
                self.attributed_entries(line, could_be_genders, &mut addresses)
            } else if line.is_cell() {
                Ok(vec![line.cell_entry()])
            } else {
                line.listed_entries(has_two_columns)
            };
            let place = format!("{}:{}", self.name, line.number);
            entries.and_then(|entries| hosts.add_entries(&entries, &place)).map_err(self.at(line.number))?;
        }
        Ok(())
    }

    fn at(&self, number: usize) -> impl Fn(Failure) -> Failure + use<'a> {
        let name = self.name;
        move |failure| failure.within(format_args!("{name}:{number}"))
    }

    fn is_named_genders(&self) -> bool {
        self.name.rsplit('/').next().is_some_and(|name| name.contains("genders"))
    }

    /// Only the first field holds hosts. `addresses` has the address attributes of earlier lines.
    fn attributed_entries(
        &self,
        line: &HostLine,
        could_be_genders: bool,
        addresses: &mut HashMap<String, String>,
    ) -> Result<Vec<String>> {
        let first = &line.fields[0];
        require_or(
            !(self.has_groups && first.contains('=')),
            format_args!("'{first:.80}' could be a host or a variable"),
            "write HOST ansible_host=ADDRESS, or move it to a [GROUP:vars] section",
        )?;
        let attributes = Vec::from_iter(line.fields[1..].iter().take_while(|field| !field.starts_with(';')));
        // Only genders has attributes without values, and it has them all in its second field.
        let may_lack_value = could_be_genders && attributes.len() == 1;
        for field in &attributes {
            require_or(
                !first.contains('=') && (may_lack_value || field.contains('=')),
                format_args!("'{field:.80}' could be a host or an attribute"),
                "this file has attributes, so give each host a line and put '#' before a comment",
            )?;
        }
        let mut hosts = Vec::from_iter(entries(first).iter().map(|entry| without_count(entry).to_string()));
        let mut words = attributes.iter().flat_map(|field| field.split(','));
        if let Some(address) = words.find(|word| ADDRESS_KEYS.contains(&key(word))).and_then(value) {
            require(hosts.len() == 1, format_args!("'{address:.80}' must be the address of one host"))?;
            let earlier = addresses.entry(hosts[0].clone()).or_insert_with(|| address.into());
            let cause = format!("'{first:.80}' has the address {earlier:.80} on an earlier line");
            require_or(earlier == address, cause, "keep one of them")?;
            hosts[0] += &format!("={address}");
        }
        Ok(hosts)
    }

    fn refuse_heading(&self) -> Result<()> {
        let Some(first) = self.lines.first() else { return Ok(()) };
        let is_column_name = |word: &&String| COLUMN_NAMES.iter().any(|name| word.eq_ignore_ascii_case(name));
        let Some(word) = first.entries.iter().find(is_column_name) else { return Ok(()) };
        let cure = "put '#' before the line or, if it is a host, write it as HOST=ADDRESS";
        Err(self.at(first.number)(Failure::usage(format!("'{word}' could be a heading")).cure(cure)))
    }

    /// A word that follows two different hosts, and begins no line, more likely describes them.
    fn refuse_repeated_column(&self) -> Result<()> {
        let first_column: HashSet<&str> = self.lines.iter().map(|line| key(&line.entries[0])).collect();
        let mut first_after: HashMap<&str, &str> = HashMap::new();
        for line in &self.lines {
            let host = key(&line.entries[0]);
            for word in line.entries[1..].iter().map(|entry| key(entry)) {
                require_or(
                    *first_after.entry(word).or_insert(host) == host || first_column.contains(word),
                    format_args!("'{word:.80}' follows several hosts, and could be a host or an attribute"),
                    "list a host once, put '#' before anything else, or name the file 'genders' if it is one",
                )
                .map_err(self.at(line.number))?;
            }
        }
        Ok(())
    }

    /// Where semicolons separate hosts, one at the start of a line may follow an empty cell.
    fn refuse_doubtful_comment(&self) -> Result<()> {
        let Some(number) = self.semicolon_comment else { return Ok(()) };
        let separates = self.lines.iter().flat_map(|line| &line.fields).any(|field| field.contains(';'));
        let cause = "a line that begins with ';' could be a comment or hosts";
        require_or(!separates && !self.lines.is_empty(), cause, "begin a comment with '#', or drop the ';'")
            .map_err(self.at(number))
    }
}

/// The part of an Ansible inventory that a line is in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Hosts,
    /// These lines hold variables or the names of groups.
    Ignored,
}

impl Section {
    /// A range or an IPv6 address may also stand alone in brackets, and begins no section.
    fn begun_by(fields: &[String]) -> Result<Option<Self>> {
        let name = fields.first().and_then(|field| field.strip_prefix('[')?.strip_suffix(']'));
        let Some(name) = name.filter(|name| {
            name.contains(char::is_alphabetic) && !name.contains('[') && name.matches(':').count() < 2
        }) else {
            return Ok(None);
        };
        let is_alone = fields.get(1).is_none_or(|next| next.starts_with(';'));
        require_or(is_alone, format_args!("text follows the group [{name:.80}]"), "give each host a line")?;
        match name.split_once(':').map(|(_, kind)| kind.trim()) {
            None | Some("hosts") => Ok(Some(Self::Hosts)),
            Some("vars" | "children") => Ok(Some(Self::Ignored)),
            Some(_) => Err(Failure::usage(format!("[{name:.80}] is no section of an Ansible inventory"))
                .cure("write [GROUP], [GROUP:vars] or [GROUP:children]")),
        }
    }
}
