//! What Linux says about the memory that the process may use, and uses.

use std::fs::read_to_string;
use std::path::Path;

/// The process counts as having grown when it has gained one part in so many of its budget.
const SLACK_SHARE: i64 = 32;

/// In bytes. Where the system does not say, there is no limit.
pub(super) struct Limits {
    budget: Option<i64>,
    /// That of `ulimit -v`.
    address_space: Option<i64>,
    /// That of `ulimit -d`.
    data: Option<i64>,
}

impl Limits {
    pub fn find(chosen: Option<u64>) -> Self {
        let half_of_all = || {
            let machine = kibibytes(&read("/proc/meminfo"), "MemTotal:");
            let group = cgroup_limit(&read("/proc/self/cgroup"), Path::new("/sys/fs/cgroup"));
            machine.into_iter().chain(group).min().map(|bytes| bytes / 2)
        };
        let limits = read("/proc/self/limits");
        Self {
            budget: chosen.map(|bytes| bytes.try_into().unwrap_or(i64::MAX)).or_else(half_of_all),
            address_space: number_after(&limits, "Max address space"),
            data: number_after(&limits, "Max data size"),
        }
    }

    /// By how many bytes the process is past each limit, with that limit and its name.
    fn excesses(&self) -> impl Iterator<Item = (i64, i64, &'static str)> {
        let status = read("/proc/self/status");
        let size = |name| kibibytes(&status, name).unwrap_or(0);
        let used = size("RssAnon:") + size("VmSwap:");
        // An allocation past a `ulimit` ends the process, so there must be room for what is in use to double.
        let past_ulimit = |mapped, limit: i64| (size(mapped) + used - limit) / 2;
        let excesses = [
            self.budget.map(|limit| (used - limit, limit, "`--memory`")),
            self.address_space.map(|limit| (past_ulimit("VmSize:", limit), limit, "`ulimit -v`")),
            self.data.map(|limit| (past_ulimit("VmData:", limit), limit, "`ulimit -d`")),
        ];
        excesses.into_iter().flatten()
    }

    /// By how many bytes the process is past its tightest limit. Below that, it is negative.
    pub fn excess(&self) -> i64 {
        self.excesses().map(|(excess, ..)| excess).max().unwrap_or(i64::MIN)
    }

    /// The tightest limit, for people.
    pub fn describe(&self) -> String {
        let (_, limit, name) = self.excesses().max().unwrap_or_default();
        format!("{name}, which is {} MiB", limit >> 20)
    }

    pub fn slack(&self) -> i64 {
        [self.budget, self.address_space, self.data].into_iter().flatten().min().unwrap_or(0) / SLACK_SHARE
    }
}

fn read(path: impl AsRef<Path>) -> String {
    read_to_string(path).unwrap_or_default()
}

fn number_after(text: &str, name: &str) -> Option<i64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

fn kibibytes(text: &str, name: &str) -> Option<i64> {
    number_after(text, name).map(|size| size << 10)
}

/// The least limit of the process's groups and of those above them, in either version of cgroups.
fn cgroup_limit(memberships: &str, root: &Path) -> Option<i64> {
    let mut limits = Vec::new();
    for line in memberships.lines() {
        let (hierarchy, group, files): (_, _, &[&str]) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (root.to_path_buf(), group, &["memory.max", "memory.high"]),
            [_, "memory", group] => (root.join("memory"), group, &["memory.limit_in_bytes"]),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            limits.extend(files.iter().filter_map(|file| number_after(&read(hierarchy.join(group).join(file)), "")));
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::cgroup_limit;

    #[test]
    fn the_least_limit_of_a_group_and_its_parents_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("system.slice/memory.max", "700\n"),
            ("system.slice/dsm.service/memory.max", "max\n"),
            ("system.slice/dsm.service/memory.high", "900\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
        ] {
            let path = root.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        assert_eq!(cgroup_limit("0::/system.slice/dsm.service\n", root.path()), Some(700));
        assert_eq!(cgroup_limit("5:cpu:/docker/a\n4:memory:/docker/a\n", root.path()), Some(500));
        assert_eq!(cgroup_limit("0::/user.slice\n", root.path()), None);
    }
}
