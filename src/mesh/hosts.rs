//! Lists of hosts, from the command line or a file: `LOGIN` or `LOGIN=ADDRESS+ADDRESS`, with ranges.
//!
//! Every name that leaves this module holds only characters that mean nothing to a shell, and
//! none begins with `-`. The launcher relies on that.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::path::Path;

use super::host_file::{self, HostFile};
use super::host_lines::{entries, key, value};
use super::ranges;
use crate::failure::{Context, Failure, Result, require, require_or};
use crate::host::net;
use crate::text::printable;

const MOST_RAILS: usize = 32;
/// This limits the words of a file, and also the names and addresses that ranges expand to. It leaves
/// room for the most hosts with the most rails.
pub(crate) const MOST_WORDS: usize = 200_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MeshHost {
    /// What the launcher is given, and the host's name in results.
    pub login: String,
    /// There is one for each rail, and at least one. Names are resolved on the host itself.
    pub addresses: Vec<String>,
}

/// The IP address, if that is what `name` is, without its scope.
pub(crate) fn literal(name: &str) -> Option<IpAddr> {
    name.split('%').next()?.parse().ok()
}

/// The most rails that any host has.
pub(crate) fn rails(hosts: &[MeshHost]) -> usize {
    hosts.iter().map(|host| host.addresses.len()).max().unwrap_or(1)
}

/// The hosts of `--hosts` and then of `--hostfile`, each once.
pub(crate) fn gather(lists: &[String], file: Option<&Path>) -> Result<Vec<MeshHost>> {
    let mut hosts = HostList::default();
    for line in lists.iter().flat_map(|list| list.lines()) {
        hosts.add_entries(&entries(line), "--hosts").map_err(|failure| failure.within("--hosts"))?;
    }
    if let Some(path) = file {
        let name = printable(&path.to_string_lossy());
        let text = host_file::read(path).cannot(format_args!("read {name}"))?;
        HostFile::parse(&name, &text)?.add_to(&mut hosts)?;
    }
    hosts.finish()
}

#[derive(Default)]
pub(crate) struct HostList {
    /// Until `finish`, a host has only the addresses that were spelled out.
    hosts: Vec<MeshHost>,
    /// Where each host was first named.
    places: Vec<String>,
    by_login: HashMap<String, usize>,
    /// An entry that is repeated is not expanded again.
    added: HashSet<String>,
    names_expanded: usize,
}

impl HostList {
    /// Adds the entries of one line. `place` says where that line is.
    pub(crate) fn add_entries(&mut self, entries: &[String], place: &str) -> Result<()> {
        require_or(
            !entries
                .iter()
                .any(|entry| value(entry).is_some() && key(entry).eq_ignore_ascii_case("NodeName")),
            "this is a node line of Slurm, which is no list of hosts",
            "write NAME=ADDRESS for each node, or give the output of 'sinfo -Nho %N=%o'",
        )?;
        for (one, next) in entries.iter().zip(entries.iter().skip(1)) {
            require_or(
                !one.contains('=') || next.contains('='),
                format_args!("'{next:.80}' could be an address or a host"),
                format_args!(
                    "write {one:.80}+{next:.80} for an address, or {next:.80}={next:.80} for a host"
                ),
            )?;
        }
        for entry in entries {
            if self.added.insert(entry.clone()) {
                self.add_entry(entry, place)
                    .map_err(|failure| failure.within(format_args!("'{entry:.80}'")))?;
            }
        }
        Ok(())
    }

    fn add_entry(&mut self, entry: &str, place: &str) -> Result<()> {
        let (logins, rails) =
            entry.split_once('=').map_or((entry, None), |(left, right)| (left, Some(right)));
        let rails = rails.into_iter().flat_map(|rails| rails.split('+'));
        check_rails(rails.clone().count())?;
        let logins = self.expand(logins)?;
        let rails = rails.map(|rail| self.expand(rail)).collect::<Result<Vec<_>>>()?;
        for (hosts, addresses) in rails.iter().map(|rail| (logins.len(), rail.len())) {
            let cause = format!("the ranges must be equally long, and are {hosts} and {addresses}");
            require(hosts == addresses, cause)?;
        }
        for (position, login) in logins.into_iter().enumerate() {
            login.splitn(2, '@').try_for_each(check_name)?;
            if rails.is_empty() {
                check_address(without_user(&login))?;
            }
            let index = *self.by_login.entry(login.to_ascii_lowercase()).or_insert(self.hosts.len());
            ranges::check_count(index + 1)?;
            if index == self.hosts.len() {
                self.hosts.push(MeshHost { login, addresses: Vec::new() });
                self.places.push(place.into());
            }
            let addresses = &mut self.hosts[index].addresses;
            for address in rails.iter().map(|rail| &rail[position]) {
                check_name(address).and_then(|()| check_address(address))?;
                if !addresses.contains(address) {
                    addresses.push(address.clone());
                }
            }
            check_rails(addresses.len())?;
        }
        Ok(())
    }

    /// Addresses lose their padding here, because ssh would read a padded number as octal.
    fn expand(&mut self, pattern: &str) -> Result<Vec<String>> {
        let mut names = ranges::expand(pattern)?;
        self.names_expanded += names.len();
        let within_limit = self.names_expanded <= MOST_WORDS;
        require(within_limit, format_args!("the ranges expand to more than {MOST_WORDS} names"))?;
        for name in &mut names {
            let host = without_user(name);
            if let Some(address) = net::without_padding(host).filter(|address| literal(address).is_some()) {
                name.replace_range(name.len() - host.len().., &address);
            }
        }
        Ok(names)
    }

    fn finish(mut self) -> Result<Vec<MeshHost>> {
        for host in self.hosts.iter_mut().filter(|host| host.addresses.is_empty()) {
            host.addresses.push(without_user(&host.login).into());
        }
        let mut owners = HashMap::new();
        for (MeshHost { login, addresses }, place) in self.hosts.iter().zip(&self.places) {
            for address in addresses {
                if let Some(other) = owners.insert(address, login) {
                    let cause = format!("{other} and {login} both have the address {address}");
                    return Err(Failure::usage(cause).cure("drop one").within(place));
                }
            }
        }
        let count = self.hosts.len();
        require(count >= 2, format_args!("a mesh needs two hosts or more, and the list has {count}"))?;
        Ok(self.hosts)
    }
}

fn without_user(login: &str) -> &str {
    login.split_once('@').map_or(login, |(_, host)| host)
}

fn check_rails(count: usize) -> Result<()> {
    require(count <= MOST_RAILS, format_args!("a host has at most {MOST_RAILS} rails"))
}

fn check_name(name: &str) -> Result<()> {
    const SYNTAX: &str = "write HOST, or HOST=ADDRESS+ADDRESS";
    let is_address = literal(name).is_some();
    let allowed = |it: char| {
        it.is_ascii_alphanumeric() || matches!(it, '.' | '_' | '-') || is_address && matches!(it, ':' | '%')
    };
    if let Some(odd) = name.chars().find(|character| !allowed(*character)) {
        let has_port = name.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        require_or(!has_port, "a host takes no ':NUMBER' here", "an SSH port belongs in ~/.ssh/config")?;
        return Err(Failure::usage(format!("a name cannot hold {odd:?}")).cure(SYNTAX));
    }
    require_or(!name.is_empty(), "a name is missing", SYNTAX)?;
    if let Some(address) = literal(name) {
        let interface = name.split_once('%').map_or("", |(_, interface)| interface);
        net::require_interface(address, !matches!(interface, "" | "0"))?;
    }
    require(!name.starts_with(['-', '.']), "a name cannot begin with '-' or '.'")
}

/// The resolver would take the count in `n1 16` for 0.0.0.16, and 192.0.2 for 192.0.0.2.
fn check_address(name: &str) -> Result<()> {
    require_or(
        net::without_padding(name).is_none() || literal(name).is_some(),
        format_args!("{name} is neither a name nor a whole IPv4 address"),
        "write four numbers up to 255, or HOST:NUMBER for a count",
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse_named(name: &str, text: &str) -> Result<Vec<MeshHost>> {
        let mut hosts = HostList::default();
        HostFile::parse(name, &crate::text::decode(text.into()))?.add_to(&mut hosts)?;
        hosts.finish()
    }

    fn parse(text: &str) -> Result<Vec<MeshHost>> {
        parse_named("hosts", text)
    }

    fn show(hosts: Result<Vec<MeshHost>>) -> String {
        let host = |host: MeshHost| format!("{}={}", host.login, host.addresses.join("+"));
        hosts.map_or_else(
            |failure| failure.to_string(),
            |all| Vec::from_iter(all.into_iter().map(host)).join(" "),
        )
    }

    fn shown(text: &str) -> String {
        show(parse(text))
    }

    #[test]
    fn files_are_taken_as_people_write_them() {
        let text = "\u{feff}# rack 1\r\n\r\n a, b;\"c\"\t# spare\rn[1, 3], A\nb:4\nroot@d\n";
        assert_eq!(shown(text), "a=a b=b c=c n1=n1 n3=n3 root@d=d");
    }

    #[test]
    fn rails_come_from_plus_signs_ranges_in_step_and_repeated_logins() {
        let rails = "n1=192.0.2.1+n1-b n2=192.0.2.2+n2-b";
        assert_eq!(shown("n[1-2] = 192.0.2.[1-2] + n[1-2]-b"), rails);
        assert_eq!(shown("n1\nn1=192.0.2.1\nn2=192.0.2.2+n2-b\nn1=n1-b\nn1=n1-b"), rails);
        assert_eq!(shown("a=fe80::1%ib0 b=[2001:db8::2]"), "a=fe80::1%ib0 b=2001:db8::2");
    }

    #[test]
    fn every_word_of_a_list_is_a_host_whatever_it_is_called() {
        for (text, logins) in [
            ("alpha beta", "alpha beta"),
            ("n1 n2 n3\nn4 n5", "n1 n2 n3 n4 n5"),
            ("db1, cell1\ndb2,cell2", "db1 cell1 db2 cell2"),
            ("db1 db2 cell1 ib0", "db1 db2 cell1 ib0"),
            ("node[01-02] admin@node10\ndb1=192.0.2.1", "node01 node02 admin@node10 db1"),
            ("root@n1.a.example:4 N2.b.example:4", "root@n1.a.example N2.b.example"),
            ("192.0.2.1 192.0.2.2", "192.0.2.1 192.0.2.2"),
            ("n1, head\nn2; tail", "n1 head n2 tail"),
            ("Master\n192.0.2.1\nn2", "Master 192.0.2.1 n2"),
            ("a b=192.0.2.2 c=c-ib d=x+y", "a b c d"),
            ("a=a1 b=b1\na=a2 b=b2", "a b"),
            ("a,b\nc,b\nb", "a b c"),
            ("cell=192.0.2.1\ncell=192.0.2.2\ndb=192.0.2.3", "cell db"),
            ("[1-2]=192.0.2.[1-2]", "1 2"),
            ("[2001:db8::a]\n2001:db8::1:16", "2001:db8::a 2001:db8::1:16"),
        ] {
            let hosts = parse(text).unwrap_or_else(|failure| panic!("{text}: {failure}"));
            assert_eq!(Vec::from_iter(hosts.into_iter().map(|host| host.login)).join(" "), logins);
        }
    }

    #[test]
    fn an_ansible_inventory_gives_the_hosts_of_all_its_groups() {
        let text = r#"
            ; the racks, see /* below
            gate
            [db] # primary
            db1 note="it's no. #1" empty= ansible_host=192.0.2.1 ansible_user=oracle
            db2:2222 ansible_ssh_common_args='-o A="b c"' ansible_host="192.0.2.2" ; spare
            ;db3
            [db:vars]
            ntp=time.example.org
            motd = not a host
            [all:children]
            db
            cells
            [cells]
            cell[08:10:2] ports=[1, 2]
            db1
        "#;
        assert_eq!(shown(text), "gate=gate db1=192.0.2.1 db2=192.0.2.2 cell08=cell08 cell10=cell10");
        assert_eq!(shown("; two of them\nn1\nn2"), "n1=n1 n2=n2");
        assert_eq!(shown("web role=front\napp role=back"), "web=web app=app");
    }

    #[test]
    fn mpi_host_files_lose_their_counts_and_attributes() {
        assert_eq!(shown("a:16\nb:16 # big\n192.0.2.3:4\n[::1]:2"), "a=a b=b 192.0.2.3=192.0.2.3 ::1=::1");
        assert_eq!(
            shown("a:4 ifhn=a-ib binding=user:0,1\nb user=mpi\nc ifhn = 192.0.2.3"),
            "a=a-ib b=b c=192.0.2.3"
        );
        let open_mpi =
            "// rack 1\na slots=2 max_slots=4 port=22 /* old\nb slots=2 */\nc count=2 username=mpi // new";
        assert_eq!(shown(open_mpi), "a=a c=c");
    }

    #[test]
    fn genders_is_known_by_its_values_or_by_its_name() {
        let hosts = "login1=login1 n1=n1 n2=n2 gate=gate";
        assert_eq!(shown("# site\nlogin1 login\nn[1-2],gate compute,ib=%n-ib\nn1\tpdsh_all_skip"), hosts);
        assert_eq!(shown("login1 rack=1\nn[1-2] compute\ngate"), hosts);
        assert_eq!(show(parse_named("/etc/genders", "login1 login\nn[1-2] compute,all\ngate mgmt")), hosts);
    }

    #[test]
    fn each_cell_of_cellip_ora_is_a_host_with_its_rails() {
        let text = "# cells\ncell=\"192.0.2.1;192.0.2.2\"\ncell = \"192.0.2.3:5042; 192.0.2.4:5042\"\n";
        assert_eq!(shown(text), "192.0.2.1=192.0.2.1+192.0.2.2 192.0.2.3=192.0.2.3+192.0.2.4");
        assert_eq!(shown(&text.replace('"', "")), shown(text));
        let with_a_database = "cell=\"192.0.2.1\"\ncell=\"192.0.2.2\"\ndb1=192.0.2.9";
        assert_eq!(shown(with_a_database), "192.0.2.1=192.0.2.1 192.0.2.2=192.0.2.2 db1=192.0.2.9");
    }

    #[test]
    fn padded_addresses_are_decimal_and_padded_names_stay() {
        assert_eq!(shown("192.0.2.[009-010]\n192.0.2.10"), "192.0.2.9=192.0.2.9 192.0.2.10=192.0.2.10");
        assert_eq!(
            shown("root@192.000.002.010\n010=192.0.2.011"),
            "root@192.0.2.10=192.0.2.10 010=192.0.2.11"
        );
    }

    #[test]
    fn the_largest_list_and_one_line_for_each_core_are_within_the_limits() {
        let rails = Vec::from_iter((0..MOST_RAILS).map(|rail| format!("n[1-4096]-ib{rail}"))).join("+");
        let hosts = parse(&format!("n[1-4096]={rails}")).unwrap();
        assert_eq!((hosts.len(), hosts[4095].addresses.len()), (4096, MOST_RAILS));
        assert_eq!(shown(&"a\nb\n".repeat(MOST_WORDS)), "a=a b=b");
    }

    #[test]
    fn what_could_be_read_two_ways_is_refused_with_its_line_and_a_cure() {
        for (text, part) in [
            ("a\nb 192.0.2.2", "2: 'b' and '192.0.2.2' could be one host or two; write b=192.0.2.2"),
            ("a=x,y", "1: 'y' could be an address or a host; write a=x+y"),
            ("\nHostname\na\nb", "2: 'Hostname' could be a heading"),
            ("n[1-3]=x[1-2]", "equally long"),
            ("a=x\nb=x", "2: a and b both have the address x"),
            ("Storage rack\n\nn1\nn2", "1: 'rack' could be a host or a second column"),
            ("n0\nn[1-4] compute", "2: 'compute' could be a host or a second column"),
            ("n1 ib0\nn2 ib1", "1: 'ib0' could be a host or a second column; put ',' before a host"),
            ("n1 n2\nn3 n4", "1: 'n2' could be a host or a second column"),
            ("n1 rack1 up\nn2 rack2 up", "2: 'up' follows several hosts"),
            ("n1,compute\nn2,compute", "2: 'compute' follows several hosts"),
            ("n1 ip=192.0.2.1\nn2 ip=192.0.2.2", "2: 'ip' follows several hosts"),
            ("n1 ; spare\nn2", "1: what follows ' ;' could be hosts or a comment"),
            (include_str!("../../tests/data/hosts/slurm-addr.conf"), "1: this is a node line of Slurm"),
            ("ClusterName=lab\nnodename=n[1-4] CPUs=8", "2: this is a node line of Slurm"),
            ("a=fe80::1%ib0\nb=fe80::2", "2: 'b=fe80::2': fe80::2 is link-local; name the interface"),
            ("a\nroot@[fe80::2]", "fe80::2 is link-local"),
            ("a ifhn=fe80::1%\nb", "1: 'a=fe80::1%': fe80::1 is link-local"),
            ("a;b\n;c", "2: a line that begins with ';' could be a comment or hosts"),
            ("[db]\na b", "2: 'b' could be a host or an attribute"),
            ("n1 slots=1\nn2 n3", "2: 'n3' could be a host or an attribute"),
            ("n1 rack=1\na=x b=y", "2: 'b=y' could be a host or an attribute"),
            ("[db]\na\nntp=b", "3: 'ntp=b' could be a host or a variable"),
            ("[db:var]\nntp=b", "1: [db:var] is no section"),
            ("a ansible_host=x\na ansible_host=y", "2: 'a' has the address x on an earlier line"),
            ("a\nb /* c\nd", "2: a '/*' is not closed"),
            ("a 16", "1: '16': 16 is neither a name nor a whole IPv4 address"),
            ("192.0.2.1\n192.0.2", "2: '192.0.2': 192.0.2 is neither"),
            ("all:\n  hosts:\n    a:", "1: 'all:': a name cannot hold ':'"),
            ("a a", "the list has 1"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(part), "{error}");
        }
    }

    proptest! {
        #[test]
        fn no_name_can_be_an_option_or_a_command(text in r"([ab1]{1,2}[-@=+:%$`|&*\\\[\] \n]{0,2}){1,5}") {
            for host in parse(&format!("y\nz\n{text}")).unwrap_or_default() {
                for name in host.login.split('@').chain(host.addresses.iter().map(String::as_str)) {
                    prop_assert!(!name.is_empty() && !name.starts_with('-'));
                    prop_assert!(name.chars().all(|it| it.is_ascii_alphanumeric() || "-:%".contains(it)));
                }
            }
        }
    }
}
