//! The records of launches, of work on devices, of its samples and of device memory.

use super::Reading;
use crate::clock::EpochNs;
use crate::decode::gpu::Credit;
use crate::decode::slots::CallSite;
use crate::decode::thread::{Outcome, known};
use wakeline_spool::record;
use wakeline_spool::{GpuKind, Ticks};
use wakeline_trace::Text;
use wakeline_trace::tables::{CounterRow, GPU_MEMORY, SampleRow};

impl Reading<'_> {
    /// `correlation` is that of a call to `launch` that began at `start`.
    #[inline(never)]
    pub(super) fn launch_began(&mut self, launch: &CallSite, correlation: i64, start: EpochNs) {
        if correlation >= 0 {
            let credit = Credit { region: self.thread.region_at(start), site: launch.site.clone() };
            let gpu = self.image.gpu.get_or_insert_default();
            gpu.launched(correlation, self.thread.tid, start, &launch.name, credit);
        }
    }

    #[inline(never)]
    pub(super) fn launch_returned(&mut self, launch: &CallSite, outcome: &Outcome) {
        if outcome.errno == 0 && outcome.bytes != 0 {
            self.launch_began(launch, outcome.position, EpochNs(outcome.span.start_ns));
        } else if let Some(gpu) = &mut self.image.gpu {
            gpu.launched_nothing(outcome.position);
        }
    }

    /// A copy may wait for the device just as a sync does.
    #[inline(never)]
    pub(super) fn gpu_call_ended(&mut self, call: &CallSite, bytes: i64, ticks: Ticks, end: EpochNs) {
        if !call.is_launch || bytes >= 0 {
            self.image.gpu.get_or_insert_default().synchronised(ticks, end);
        }
    }

    pub(super) fn gpu_work(&mut self, work: &record::Gpu, text: &[u8]) {
        self.census.usages.gpus.note(work.device);
        let label = self.names.kernel(text);
        let is_kept = work.kind != GpuKind::Kernel || self.keeps_kernel(&label.name);
        // It dates the chunk, so that the collector can read this thread in step with the launching ones.
        if work.observed != Ticks(0) {
            self.thread.gpu_work_until = self.thread.gpu_work_until.max(self.clock.at(work.observed));
        }
        let gpu = self.image.gpu.get_or_insert_default();
        gpu.arrived(work, is_kept.then_some(label), self.clock);
        gpu.release_surplus(self.rows, &self.image.origin);
    }

    fn keeps_kernel(&mut self, name: &Text) -> bool {
        self.census.filters.kernels.note(self.selection.keeps_kernel(name))
    }

    pub(super) fn gpu_sample(&mut self, sample: &record::GpuSample, text: &[u8]) {
        let mut parts = text.split(|byte| *byte == 0);
        let [kernel, function, file, stall] =
            std::array::from_fn(|_| parts.next().filter(|part| !part.is_empty()));
        let [kernel, function] = [kernel.or(function), function.or(kernel)]
            .map(|name| name.map(|name| self.names.kernel(name).name));
        let (kernel, function) = (kernel.unwrap_or_default(), function.unwrap_or_default());
        if !self.keeps_kernel(&kernel) {
            return;
        }
        let stack = match kernel.get().zip(function.get()).filter(|(kernel, function)| kernel != function) {
            Some((kernel, function)) => self.names.label(format!("{kernel}\n{function}").as_bytes()).name,
            None => kernel,
        };
        let [file, stall] = [file, stall].map(|text| text.map(|text| self.names.label(text).name));
        self.rows.push(&SampleRow {
            origin: &self.image.origin,
            tid: None,
            time_ns: self.clock.at(sample.at).0,
            weight_ns: sample.weight_ns.try_into().unwrap_or(i64::MAX),
            state: &Text::NULL,
            function: &function,
            file: &file.unwrap_or_default(),
            line: (sample.line != 0).then_some(sample.line.into()),
            stack: &stack,
            device: known(sample.device),
            correlation: known(sample.correlation),
            stall: &stall.unwrap_or_default(),
            counter: &Text::NULL,
            events: sample.samples.try_into().ok(),
            site: &Default::default(),
        });
    }

    pub(super) fn gpu_memory(&mut self, memory: &record::GpuMemory) {
        let [name, unit, scope] =
            [GPU_MEMORY, "bytes", "process"].map(|text| self.names.label(text.as_bytes()).name);
        self.rows.push(&CounterRow {
            origin: &self.image.origin,
            tid: None,
            device: known(memory.device),
            time_ns: self.clock.at(memory.at).0,
            dur_ns: None,
            name: &name,
            dimensions: &Text::NULL,
            value: known(memory.bytes).map(|bytes| bytes as f64),
            unit: &unit,
            kind: &self.names.level,
            scope: &scope,
            correlation: None,
            region: &Text::NULL,
            coverage: None,
        });
    }
}
