//! PC samples as rows, with their kernels and weights.

use super::{Number, Recorder};
use crate::import::Result;
use wakeline_trace::Text;
use wakeline_trace::tables::{SampleRow, Site};

/// For a sample whose kernel has no times. rocprofv3 does not write its period.
const NOMINAL_SAMPLE_NS: i64 = 1000;

impl Recorder<'_> {
    /// A kernel's time is shared out among its samples.
    pub(super) fn weigh_samples(&mut self) -> Result<()> {
        let scratch = self.scratch.clone();
        scratch.change(
            "create table sampled as select process, dispatch, count(*) as samples from samples group by 1, 2",
            [],
        )?;
        scratch.each(
            "select process, instruction, place, stall, correlation, time, events, name, device,
                    cast(1.0 * nullif(end - start, 0) * events / samples + 0.5 as integer)
             from (select process, dispatch, instruction, place, stall, correlation, min(time) as time, count(*) as events
                   from samples group by 1, 2, 3, 4, 5, 6)
             left join kernels using (process, dispatch) left join sampled using (process, dispatch)",
            |(process, instruction, place, stall, correlation, time, events, kernel, device, weight): (
                Number,
                Number,
                Number,
                Number,
                Number,
                i64,
                i64,
                Number,
                Number,
                Number,
            )| {
                let (instruction, place) = (scratch.text(instruction)?, scratch.text(place)?);
                let (kernel, stall) = (scratch.text(kernel)?, scratch.text(stall)?);
                let (file, line) = place.as_deref().and_then(source_line).unzip();
                let frames = [&kernel, &instruction].into_iter().filter_map(Option::as_deref);
                let stack = frames.filter(|frame| !frame.is_empty()).collect::<Vec<_>>().join("\n");
                let [function, file, stack, stall] =
                    &[kernel.as_deref(), file, Some(&stack), stall.as_deref()].map(|text| self.text(text));
                self.guesses.nominal_samples += if weight.is_none() { events } else { 0 };
                let image = self.images[&process].clone();
                let row = SampleRow {
                    origin: &image.origin,
                    tid: None,
                    time_ns: time,
                    weight_ns: weight.unwrap_or(events * NOMINAL_SAMPLE_NS),
                    state: &Text::NULL,
                    function,
                    file,
                    line,
                    stack,
                    // A row with no device would be a thread's.
                    device: device.or(Some(0)),
                    correlation,
                    stall,
                    counter: &Text::NULL,
                    events: Some(events),
                    site: &Site::default(),
                };
                self.sink.push(&image, None, time..time, &row)
            },
        )
    }
}

/// Of `FILE:LINE`. Inlined code has its callers after it, and code that was not decoded has a remark instead.
fn source_line(place: &str) -> Option<(&str, i64)> {
    let (file, line) = place.split(" -> ").next()?.rsplit_once(':')?;
    Some((file, line.parse().ok()?)).filter(|_| !place.starts_with("Unrecognized code object"))
}
