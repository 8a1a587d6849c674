//! Slurm's short forms for a step's hosts, and for their numbers of tasks.

const MAX_HOSTS: usize = 1 << 17;

/// `gpu[01-02,7],login` is gpu01, gpu02, gpu7 and login.
pub fn expand(list: &str) -> Option<Vec<String>> {
    let (mut hosts, mut is_in_brackets) = (Vec::new(), false);
    let is_break = |character| {
        is_in_brackets = character == '[' || is_in_brackets && character != ']';
        character == ',' && !is_in_brackets
    };
    for pattern in list.split(is_break) {
        expand_into(&mut hosts, "", pattern)?;
    }
    Some(hosts)
}

fn expand_into(hosts: &mut Vec<String>, done: &str, pattern: &str) -> Option<()> {
    let Some((before, rest)) = pattern.split_once('[') else {
        hosts.push(format!("{done}{pattern}"));
        return (hosts.len() <= MAX_HOSTS).then_some(());
    };
    let (ranges, after) = rest.split_once(']')?;
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        for number in first.parse::<u32>().ok()?..=last.parse().ok()? {
            expand_into(hosts, &format!("{done}{before}{number:0width$}", width = first.len()), after)?;
        }
    }
    Some(())
}

/// In `4(x2),3`, hosts 0 and 1 have four tasks and host 2 has three.
pub fn tasks_on(counts: &str, mut host: u32) -> Option<u32> {
    for entry in counts.split(',') {
        let (tasks, hosts) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
        match host.checked_sub(hosts.parse().ok()?) {
            Some(later) => host = later,
            None => return tasks.parse().ok(),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_forms_are_expanded() {
        assert_eq!(
            expand("gpu[09-10,7],login,r[1-2]n[3]").unwrap().join(" "),
            "gpu09 gpu10 gpu7 login r1n3 r2n3"
        );
        assert_eq!([expand("n[1-"), expand("n[0-4000000000]")], [None, None]);
        assert_eq!([0, 1, 2, 3].map(|host| tasks_on("4(x2),3", host)), [Some(4), Some(4), Some(3), None]);
    }
}
