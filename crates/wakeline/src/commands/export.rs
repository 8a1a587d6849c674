use super::reading::TraceArgument;
use super::streams::{refuse_stdout, remark};
use anyhow::anyhow;
use std::path::PathBuf;
use std::time::Duration;
use wakeline_analysis::Evidence;
use wakeline_formats::folded::{self, Clock};
use wakeline_formats::{Window, chrome, otf2, perfetto, pprof, rocprof, write_file};
use wakeline_report::{clock_note, incomplete_note, loss_note};
use wakeline_settings::{OutputName, Time};
use wakeline_trace::Trace;

/// Writes a trace in another tool's format
#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    trace: TraceArgument,

    /// The format to write
    #[arg(long, value_enum)]
    format: Format,

    /// The file to write. A folder for otf2 and rocprof-csv, and for kineto with several ranks
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,

    /// Leave out what ended before this time since the trace's start, such as 250ms
    #[arg(long, value_name = "TIME")]
    from: Option<String>,

    /// Leave out what began after this time since the trace's start, such as 1.5s
    #[arg(long, value_name = "TIME")]
    to: Option<String>,

    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Native protobuf, for ui.perfetto.dev and trace_processor
    Perfetto,
    /// Stacks with their CPU time, as text for flame graph tools
    Folded,
    /// The same with wall time: blocked and runnable threads too
    FoldedWall,
    /// Stacks with both times, for `go tool pprof`
    Pprof,
    /// Chrome's trace events, as JSON
    Chrome,
    /// torch.profiler's JSON, for HolisticTraceAnalysis
    Kineto,
    /// DFTracer's events, for its analyzer
    Pfw,
    /// rocprofv3's tables
    RocprofCsv,
    /// rocprofv3's SQLite database
    Rocpd,
    /// An OTF2 archive, for Vampir and Scalasca. Needs the OTF2 library
    Otf2,
}

impl Export {
    pub fn execute(self) -> anyhow::Result<()> {
        refuse_stdout(&self.output)?;
        let (from, to) = (parse_time("--from", self.from)?, parse_time("--to", self.to)?);
        let (trace, window, notes) = align(&self.trace.open()?, self.format, from, to)?;
        let name = OutputName::new(self.output.as_os_str());
        let (path, force) = (&wakeline_collect::expand_output_name(&name)?, self.force);
        let events = match self.format {
            Format::Perfetto => write_file(path, force, |out| perfetto::export(&trace, window, out)),
            Format::Folded => write_file(path, force, |out| folded::export(&trace, window, Clock::Cpu, out)),
            Format::FoldedWall => {
                write_file(path, force, |out| folded::export(&trace, window, Clock::Wall, out))
            }
            Format::Pprof => pprof::export(&trace, window, path, force),
            Format::Chrome => chrome::export(&trace, window, path, force),
            Format::Kineto => chrome::export_kineto(&trace, window, path, force),
            Format::Pfw => chrome::export_pfw(&trace, window, path, force),
            Format::RocprofCsv => rocprof::export_csv(&trace, window, path, force),
            Format::Rocpd => rocprof::export_rocpd(&trace, window, path, force),
            Format::Otf2 => otf2::export(&trace, window, path, force),
        }?;
        let wanted = match self.format {
            Format::Folded => "samples of CPU time",
            Format::FoldedWall | Format::Pprof => "samples",
            _ => "events",
        };
        remark((events == 0).then(|| format!("note: there were no {wanted} to export\n")));
        let is_by_rank = matches!(self.format, Format::Kineto) && path.is_dir();
        remark(is_by_rank.then(|| {
            format!(
                "note: {} has a file for each rank; with several, processes of no rank are left out\n",
                path.display()
            )
        }));
        remark(Some(notes));
        remark(loss_note(&trace));
        remark(incomplete_note(&trace));
        Ok(())
    }
}

/// The trace on one time line, the window on that, and what to say of the clocks.
fn align(
    trace: &Trace,
    format: Format,
    from: Option<Duration>,
    to: Option<Duration>,
) -> anyhow::Result<(Trace, Window, String)> {
    let evidence = Evidence::of(trace)?;
    let (mut clocks, mut reversed) = (evidence.finish(), 0);
    clocks.record(trace);
    let window = Window::new(&trace.aligned(clocks.clone()), from, to)?;
    // The other formats show no messages.
    if matches!(format, Format::Perfetto | Format::Otf2) && !clocks.hosts.is_empty() {
        (clocks, reversed) = evidence.tighten(trace, clocks, window.times())?;
    }
    let mut notes = clock_note(&clocks).unwrap_or_default();
    if reversed > 0 {
        let fate = if matches!(format, Format::Perfetto) { "have no arrow" } else { "are left so" };
        notes += &format!(
            "warning: no steady clocks put every message after its send; those that arrive too early {fate}: {reversed}\n\
             hint: record each MPI job in a trace of its own\n"
        );
    }
    Ok((trace.aligned(clocks), window, notes))
}

fn parse_time(flag: &str, text: Option<String>) -> anyhow::Result<Option<Duration>> {
    let Some(text) = text else { return Ok(None) };
    text.trim()
        .to_lowercase()
        .parse()
        .map(|Time(time)| Some(time))
        .map_err(|hint| anyhow!("{flag} {text:?} is not a time\nhint: {hint}"))
}
