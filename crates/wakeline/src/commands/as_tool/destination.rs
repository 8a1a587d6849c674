//! What can be told of the files' place before the program runs. Afterwards it would cost a whole job.

use super::placeholders::Placeholders;
use super::processes::Process;
use anyhow::{Result, anyhow};
use std::path::Path;
use wakeline_collect::launch;
use wakeline_settings::dialects::{Arguments, TIME_FORMAT};

/// `start` is how the files' paths begin, and `option` is what chooses it. No folder is made yet.
pub fn check_writable(start: &Path, option: &str) -> Result<()> {
    let path = Path::new(".").join(start);
    let Some(folder) = path.ancestors().skip(1).find(|folder| folder.symlink_metadata().is_ok()) else {
        return Ok(());
    };
    tempfile::tempfile_in(folder).map(drop).map_err(|error| {
        anyhow!(
            "cannot write in {}: {error}\nhint: name a folder that you may write to with {option}",
            folder.display()
        )
    })
}

/// The same for a name with placeholders. It also warns if all ranks may have that name.
pub fn check(name: &str, option: &str, arguments: &mut Arguments) -> Result<()> {
    let expand = |rank: Option<u32>, pid: u32| {
        let process = &Process {
            host: wakeline_collect::this_host(),
            pid: pid.into(),
            rank: rank.map(Into::into),
            command: arguments.command.iter().map(|word| word.to_string_lossy().into()).collect(),
            ..Process::default()
        };
        Placeholders { process, launch_ns: 0, time_format: TIME_FORMAT }.expand(name)
    };
    let (rank, pid) = (launch::own_rank(), std::process::id());
    let ours = expand(rank, pid);
    check_writable(format!("{ours}_").as_ref(), option)?;
    if rank.is_some_and(|rank| is_to_warn(name, rank) && ours == expand(Some(rank + 1), pid + 1)) {
        arguments.warnings.push(format!(
            "ranks that are all given the name {name} write over each other's files; put %rank% in {option}"
        ));
    }
    Ok(())
}

/// A variable or a script may have put the rank in the name. If not, one rank speaks for all.
fn is_to_warn(name: &str, rank: u32) -> bool {
    let has =
        |number| name.split(|letter: char| !letter.is_ascii_digit()).any(|run| run.parse() == Ok(number));
    let speaker = if has(1) { 0 } else { 1 };
    rank == speaker && !has(rank) && !["RANK", "PROCID"].iter().any(|word| name.contains(word))
}
