//! The processes of a trace as other tools count them: one for each pid, whatever it executes.

use anyhow::Result;
use std::collections::HashMap;
use wakeline_trace::file_name;
use wakeline_trace::{Table, Trace};

#[derive(Clone, Debug, Default)]
pub struct Process {
    /// The values of `process` for its images, oldest first.
    pub keys: Vec<i64>,
    pub host: String,
    pub pid: i64,
    pub parent_pid: i64,
    pub rank: Option<i64>,
    /// That of its last image.
    pub command: Vec<String>,
    pub start_ns: i64,
    pub end_ns: Option<i64>,
}

impl Process {
    /// Without its folder.
    pub fn program(&self) -> Option<&str> {
        self.command.first().map(|path| file_name(path))
    }
}

/// In the order in which they began, so the program itself is the first.
pub fn processes(trace: &Trace) -> Result<Vec<Process>> {
    let mut images = Vec::new();
    let columns = ["host", "process", "pid", "rank", "parent", "command", "start_ns", "end_ns"];
    for rows in trace.scan(Table::Processes, &columns) {
        let rows = rows?;
        for row in rows.indices() {
            let number = |column| rows.integers(column).get(row);
            let text = |column| rows.texts(column).get(row).unwrap_or_default();
            let image = Process {
                keys: number("process").into_iter().collect(),
                host: text("host").into(),
                pid: number("pid").unwrap_or_default(),
                parent_pid: std::process::id().into(),
                rank: number("rank"),
                command: shlex::split(text("command")).unwrap_or_else(|| vec![text("command").into()]),
                start_ns: number("start_ns").unwrap_or_default(),
                end_ns: number("end_ns"),
            };
            images.push((number("parent"), image));
        }
    }
    images.sort_by_key(|(parent, image)| (image.start_ns, parent.is_some()));
    let (mut processes, mut index_of) = (Vec::<Process>::new(), HashMap::<i64, usize>::new());
    for (parent, mut image) in images {
        let parent = parent.and_then(|key| index_of.get(&key).copied());
        let earlier = parent.filter(|parent| processes[*parent].pid == image.pid);
        index_of.extend(image.keys.iter().map(|key| (*key, earlier.unwrap_or(processes.len()))));
        if let Some(process) = earlier.map(|index| &mut processes[index]) {
            process.keys.extend(image.keys);
            (process.command, process.end_ns) = (image.command, image.end_ns);
            process.rank = image.rank.or(process.rank);
        } else {
            image.parent_pid = parent.map_or(image.parent_pid, |parent| processes[parent].pid);
            processes.push(image);
        }
    }
    Ok(processes)
}
