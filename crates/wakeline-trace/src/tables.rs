//! The tables of a trace. `docs/trace-format.md` says what each column means. They are public
//! surface: columns may be added, but never renamed, retyped or removed.

use crate::Text;
use crate::schema::{Column, Field, Row, columns, tables};
use crate::write::Cells;
use serde::{Deserialize, Serialize};

/// The level in `counters` of the bytes that a process has allocated on a device.
pub const GPU_MEMORY: &str = "gpu.memory_allocated";

columns! {
    /// Where a row comes from.
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    Origin {
        host: Text,
        process: Option<i64>,
        pid: Option<i64>,
        rank: Option<i64>,
    }
}

columns! {
    /// A stretch of one thread's time.
    #[derive(Clone, Copy, Debug, Serialize, Deserialize)]
    Span {
        tid: Option<i64>,
        start_ns: i64,
        dur_ns: i64,
        finished: bool,
        count: i64,
    }
}

columns! {
    /// The calling function.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    Site {
        site: Text,
        site_file: Text,
        site_line: Option<i64>,
    }
}

tables! {
    /// A program image.
    Processes "processes" ProcessRow<'a> {
        origin: &'a Origin,
        parent: Option<i64>,
        command: &'a Text,
        start_ns: i64,
        end_ns: Option<i64>,
        exit_code: Option<i64>,
        signal: Option<i64>,
    }

    /// A thread.
    Threads "threads" ThreadRow<'a> {
        origin: &'a Origin,
        tid: i64,
        name: &'a Text,
        start_ns: i64,
        end_ns: Option<i64>,
    }

    /// A call on a file, pipe or socket.
    Io "io" IoRow<'a> {
        origin: &'a Origin,
        span: Span,
        site: &'a Site,
        layer: &'a Text,
        name: &'a Text,
        op: &'a Text,
        path: &'a Text,
        file_offset: Option<i64>,
        bytes: Option<i64>,
        errno: Option<i64>,
    }

    /// A wait, or a call to a runtime.
    Calls "calls" CallRow<'a> {
        origin: &'a Origin,
        span: Span,
        site: &'a Site,
        api: &'a Text,
        name: &'a Text,
        op: &'a Text,
        object: &'a Text,
        peer: Option<i64>,
        tag: Option<i64>,
        sequence: Option<i64>,
        bytes: Option<i64>,
        correlation: Option<i64>,
    }

    /// A named range or mark.
    Regions "regions" RegionRow<'a> {
        origin: &'a Origin,
        span: Span,
        source: &'a Text,
        name: &'a Text,
        depth: Option<i64>,
        args: &'a Text,
    }

    /// Work on a device.
    Gpu "gpu" GpuRow<'a> {
        origin: &'a Origin,
        span: Span,
        device: Option<i64>,
        stream: Option<i64>,
        kind: &'a Text,
        name: &'a Text,
        bytes: Option<i64>,
        correlation: Option<i64>,
        shift_ns: i64,
        args: &'a Text,
        region: &'a Text,
        site: &'a Site,
    }

    /// A stack or GPU PC sample.
    Samples "samples" SampleRow<'a> {
        origin: &'a Origin,
        tid: Option<i64>,
        time_ns: i64,
        weight_ns: i64,
        state: &'a Text,
        function: &'a Text,
        file: &'a Text,
        line: Option<i64>,
        stack: &'a Text,
        device: Option<i64>,
        correlation: Option<i64>,
        stall: &'a Text,
        counter: &'a Text,
        events: Option<i64>,
        site: &'a Site,
    }

    /// A reading.
    Counters "counters" CounterRow<'a> {
        origin: &'a Origin,
        tid: Option<i64>,
        device: Option<i64>,
        time_ns: i64,
        dur_ns: Option<i64>,
        name: &'a Text,
        dimensions: &'a Text,
        value: Option<f64>,
        unit: &'a Text,
        kind: &'a Text,
        scope: &'a Text,
        correlation: Option<i64>,
        region: &'a Text,
        coverage: Option<f64>,
    }

    /// A loss, correction or blind spot.
    Diagnostics "diagnostics" DiagnosticRow<'a> {
        origin: &'a Origin,
        time_ns: i64,
        severity: &'a Text,
        code: &'a Text,
        count: Option<i64>,
        message: &'a Text,
    }
}
