//! What a run tells its host's collector. Letters are files beside the spool, so that a run never
//! waits, and a collector that takes over finds those that were not read.

use crate::clock::EpochNs;
use crate::decode::Pid;
use crate::samples::Note;
use crate::spool::SpoolFolder;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::PathBuf;

#[derive(Serialize, Deserialize)]
pub enum Letter {
    Started {
        pid: Pid,
        rank: u32,
        command: Vec<u8>,
        at: EpochNs,
    },
    Ended {
        pid: Pid,
        status: i32,
        at: EpochNs,
    },
    Notes(Vec<Note>),
    /// The run has got SIGTERM.
    Terminating,
}

#[derive(Clone)]
pub struct Post(PathBuf);

impl Post {
    pub fn beside(spool: &SpoolFolder) -> Self {
        Self(spool.path().join("post"))
    }

    fn path(&self, rank: u32, number: u64) -> PathBuf {
        self.0.join(format!("{number:012}-{rank}"))
    }

    /// A rank's letters are read in the order of their numbers. Says whether there was room.
    pub fn send(&self, rank: u32, number: u64, letter: &Letter) -> bool {
        if number == 0 {
            let _ = fs::create_dir(&self.0);
        }
        let draft = self.0.with_file_name(format!("draft-{rank}"));
        serde_json::to_vec(letter).is_ok_and(|json| {
            fs::write(&draft, json).and_then(|()| fs::rename(&draft, self.path(rank, number))).is_ok()
        })
    }

    pub fn is_unread(&self, rank: u32, number: u64) -> bool {
        self.path(rank, number).exists()
    }

    /// `None` for one that is damaged.
    pub fn take(&self) -> impl Iterator<Item = Option<Letter>> + use<> {
        let mut paths: Vec<_> =
            fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort_unstable();
        paths.into_iter().map(|path| {
            let json = fs::read(&path);
            let _ = fs::remove_file(path);
            serde_json::from_slice(&json.ok()?).ok()
        })
    }
}
