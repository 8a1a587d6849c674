//! A trace's program images and their threads, which every timeline names.

use crate::Result;
use crate::spans::Origin;
use foldhash::HashMap;
use std::collections::BTreeMap;
use wakeline_trace::sql::Database;

#[derive(Default)]
pub struct Image {
    pub host: Option<String>,
    pub pid: Option<i64>,
    pub process: Option<i64>,
    pub rank: Option<i64>,
    pub parent: Option<i64>,
    pub command: Option<String>,
    pub start_ns: Option<i64>,
    pub end_ns: Option<i64>,
    /// Names by tid.
    pub threads: BTreeMap<i64, String>,
}

/// Images are numbered from 0. Those of `processes` come first, by start.
#[derive(Default)]
pub struct Images {
    pub all: Vec<Image>,
    by_pid: HashMap<(Option<i64>, Option<i64>), Vec<usize>>,
    by_process: HashMap<i64, usize>,
    spans_hosts: bool,
}

impl Images {
    pub fn read(database: &Database) -> Result<Self> {
        let mut images = Self::default();
        let sql = "select host, pid, process, rank, parent, command, start_ns, end_ns from processes order by start_ns";
        database.for_each_row(
            sql,
            |[host, pid, process, rank, parent, command, start, end]| -> Result<()> {
                let number = images.number(Origin::new(host, pid, process));
                let image = &mut images.all[number];
                [image.rank, image.parent, image.start_ns, image.end_ns] =
                    [rank, parent, start, end].map(|value| value.integer());
                image.command = command.text().map(String::from);
                Ok(())
            },
        )?;
        images.spans_hosts = images.all.iter().any(|image| image.host != images.all[0].host);
        let sql = "select host, pid, process, tid, name from threads order by start_ns";
        database.for_each_row(sql, |[host, pid, process, tid, name]| -> Result<()> {
            let number = images.number(Origin::new(host, pid, process));
            images.all[number].threads.extend(tid.integer().zip(name.text().map(String::from)));
            Ok(())
        })?;
        Ok(images)
    }

    /// An origin that `processes` lacks becomes an image of which nothing else is known.
    pub fn number(&mut self, Origin { host, pid, process }: Origin) -> usize {
        let candidates = self.by_pid.entry((pid, process)).or_default();
        if let Some(&known) = candidates.iter().find(|&&number| self.all[number].host.as_deref() == host) {
            return known;
        }
        let number = self.all.len();
        candidates.push(number);
        self.by_process.extend(process.map(|process| (process, number)));
        self.all.push(Image { host: host.map(String::from), pid, process, ..Image::default() });
        number
    }

    pub fn parent(&self, image: &Image) -> Option<&Image> {
        Some(&self.all[*self.by_process.get(&image.parent?)?])
    }

    /// What a viewer calls it.
    pub fn title(&self, image: &Image) -> String {
        let host = image.host.as_deref().unwrap_or("(unknown)");
        let Some(pid) = image.pid else { return format!("host {host}") };
        let rank = image.rank.map(|rank| format!("rank {rank}"));
        let command = image.command.clone().unwrap_or_else(|| format!("pid {pid}"));
        let parts = [rank, self.spans_hosts.then(|| host.into()), Some(command)];
        parts.into_iter().flatten().collect::<Vec<_>>().join(": ")
    }
}
