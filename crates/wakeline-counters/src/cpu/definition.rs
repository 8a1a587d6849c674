//! From a name to its events, and from those to the form in which they can be counted here.

use super::refusal::SEE_LIST;
use super::sysfs::{self, Source};
use super::{Core, Encoding, Event, Failure, Pmu, Refusal, libpfm, perf_names, presets};
use anyhow::bail;
use perf_event_open_sys::bindings as perf;

/// A counter as a weighted sum of events.
#[derive(Clone, Debug)]
pub struct Definition {
    pub terms: Vec<(Event, f64)>,
    pub unit: Option<String>,
    /// The name asks for user space, the kernel or both, so nothing else will do.
    has_domain: bool,
    /// It would have counted the kernel too, had that been allowed.
    pub is_user_only: bool,
}

#[derive(Debug)]
pub enum Undefined {
    Unknown,
    Malformed(String),
    Unavailable(Refusal),
    /// The cause, unless the machine has no hardware counters at all.
    NotOnThisCpu(Refusal),
}

impl From<Refusal> for Undefined {
    fn from(refusal: Refusal) -> Self {
        Self::Unavailable(refusal)
    }
}

/// Whether it names a counter, though this machine may be unable to count it.
pub fn is_known(name: &str) -> bool {
    !matches!(define(name, None), Err(Undefined::Unknown | Undefined::Malformed(_)))
}

/// What `pmu` has been seen to count for `name`. The outer error is for a name that is not known.
pub fn resolve(name: &str, core: Option<Core>, pmu: &dyn Pmu) -> anyhow::Result<Result<Definition, Refusal>> {
    let suggestion = || super::nearest(name).map(|near| format!("did you mean {near}? ")).unwrap_or_default();
    Ok(match define(name, core) {
        Ok(definition) => definition.tried_on(pmu),
        Err(Undefined::Unavailable(refusal)) => Err(refusal),
        Err(Undefined::NotOnThisCpu(refusal)) => Err(lack_of_hardware(pmu).unwrap_or(refusal)),
        Err(Undefined::Malformed(why)) => {
            bail!("cannot read the counter {name:?}: {why}\nhint: {}{SEE_LIST}", suggestion())
        }
        Err(Undefined::Unknown) => {
            let natives = match libpfm::native_pmus() {
                Some(_) => "",
                None => "; a CPU's native names need libpfm4, which is not installed",
            };
            bail!("no counter is called {name:?}\nhint: {}{SEE_LIST}{natives}", suggestion())
        }
    })
}

fn define(name: &str, core: Option<Core>) -> Result<Definition, Undefined> {
    let name = name.to_ascii_lowercase();
    if let Some((source, rest)) = name.split_once('/') {
        let unclosed = || Undefined::Malformed("end it with a slash, as in msr/tsc/".into());
        let (terms, modifiers) = rest.split_once('/').ok_or_else(unclosed)?;
        let modifiers = format!(":{}", modifiers.strip_prefix(':').unwrap_or(modifiers));
        return match split_domain(&modifiers) {
            ("" | ":", domain) => sysfs::define(source, terms)?.within(domain),
            _ => Err(Undefined::Malformed("only u or k may follow the last slash".into())),
        };
    }
    let (base, domain) = split_domain(&name);
    if let Some(preset) = base.strip_prefix("papi_") {
        return define_preset(&preset.to_ascii_uppercase(), core)?.within(domain.or(Some([true, false])));
    }
    if let Some(event) = perf_names::find(base.strip_prefix("perf::").unwrap_or(base)) {
        return Definition::of(event).within(domain);
    }
    if let Some(source) = Source::all().find(|source| source.events().iter().any(|event| event == base)) {
        return source.define(base)?.within(domain);
    }
    match libpfm::encode(base).ok_or(Undefined::Unknown)? {
        Ok(event) => Definition::of(event).within(domain),
        Err(complaint) => Err(Undefined::Malformed(format!("libpfm4 says: {complaint}"))),
    }
}

fn define_preset(preset: &str, core: Option<Core>) -> Result<Definition, Undefined> {
    if let Some(encoding) = Encoding::all_for(core).into_iter().find(|encoding| encoding.preset == preset) {
        let terms =
            encoding.terms.iter().map(|(factor, native)| (native.event, f64::from(*factor))).collect();
        return Ok(Definition { terms, unit: None, has_domain: false, is_user_only: false });
    }
    if !presets::all().iter().any(|(known, _)| known == preset) {
        return Err(Undefined::Unknown);
    }
    Err(Undefined::NotOnThisCpu(Refusal::new(
        format!("Wakeline has no events for this preset on {}", core.map_or("this CPU", Core::name)),
        format!("give a native or raw event instead; {SEE_LIST}"),
    )))
}

/// Whether to count user space, and whether to count the kernel.
type Domain = [bool; 2];

/// Takes `:u`, `:k` and `:uk`, or libpfm4's `:u=1:k=0`, off the end.
fn split_domain(mut name: &str) -> (&str, Option<Domain>) {
    let mut given = [None; 2];
    while let Some((rest, modifier)) = name.rsplit_once(':') {
        match modifier {
            "u" | "u=1" | "u=0" => given[0] = Some(modifier != "u=0"),
            "k" | "k=1" | "k=0" => given[1] = Some(modifier != "k=0"),
            "uk" | "ku" => given = [Some(true); 2],
            _ => break,
        }
        name = rest;
    }
    let others = !given.contains(&Some(true));
    (name, (given != [None; 2]).then(|| given.map(|side| side.unwrap_or(others))))
}

impl Definition {
    pub fn of(event: Event) -> Self {
        let unit = event.is_clock().then(|| "ns".into());
        let has_domain = event.excludes_user || event.excludes_kernel;
        Self { terms: vec![(event, 1.0)], unit, has_domain, is_user_only: false }
    }

    fn within(mut self, domain: Option<Domain>) -> Result<Self, Undefined> {
        let Some([user, kernel]) = domain else { return Ok(self) };
        if !user && !kernel {
            return Err(Undefined::Malformed("it leaves out both user space and the kernel".into()));
        }
        for (event, _) in &mut self.terms {
            (event.excludes_user, event.excludes_kernel) = (!user, !kernel);
        }
        Ok(Self { has_domain: true, ..self })
    }

    fn tried_on(mut self, pmu: &dyn Pmu) -> Result<Self, Refusal> {
        for (event, _) in &mut self.terms {
            let tried = try_event(*event, self.has_domain, pmu)?;
            self.is_user_only |= tried != *event && !event.is_clock();
            *event = tried;
        }
        Ok(self)
    }
}

fn is_forbidden(failure: &Failure) -> bool {
    matches!(failure, Failure::Refused(error) if error.kind() == std::io::ErrorKind::PermissionDenied)
}

/// The event itself, or its part in user space where only that is allowed and means something.
fn try_event(event: Event, has_domain: bool, pmu: &dyn Pmu) -> Result<Event, Refusal> {
    const IN_KERNEL: &str = "it happens only in the kernel";
    if event.kind >= perf::PERF_TYPE_MAX
        && let Some(source) = Source::of_kind(event.kind).filter(Source::is_system_wide)
    {
        return Err(Refusal::system_wide(&source.name));
    }
    if event.excludes_kernel && event.happens_only_in_kernel() {
        return Err(Refusal::new(format!("{IN_KERNEL}, so it would read zero"), "leave out the :u"));
    }
    if event.excludes_user && event.is_clock() {
        return Err(Refusal::new("this clock cannot leave user space out", "leave out the :k"));
    }
    let failure = match pmu.try_group(&[event]) {
        Ok(()) => return Ok(event),
        Err(failure) if event.excludes_kernel || !is_forbidden(&failure) => failure,
        Err(_) => match pmu.try_group(&[event.in_user_space()]) {
            Ok(()) if event.happens_only_in_kernel() => return Err(Refusal::needs_kernel(IN_KERNEL)),
            Ok(()) if has_domain => return Err(Refusal::needs_kernel("its name asks for the kernel")),
            Ok(()) => return Ok(event.in_user_space()),
            Err(failure) => failure,
        },
    };
    Err(explain(event, failure, pmu))
}

fn explain(event: Event, failure: Failure, pmu: &dyn Pmu) -> Refusal {
    let error = match failure {
        Failure::Refused(error) => error,
        Failure::NeverRuns => {
            let hint = "stop other profilers, or free a register with `sysctl kernel.nmi_watchdog=0`";
            return Refusal::new("it opens, but never gets a counter register", hint);
        }
        Failure::StaysZero => {
            return Refusal::new("it opens but stays at zero, as under some hypervisors", SEE_LIST);
        }
    };
    if let Some(refusal) =
        if event.needs_register() { lack_of_hardware(pmu) } else { lack_of_perf_event(pmu) }
    {
        return refusal;
    }
    let refuses_exclusion = event.kind >= perf::PERF_TYPE_MAX && !event.needs_register();
    match error.raw_os_error() {
        Some(libc::EINVAL) if refuses_exclusion && (event.excludes_kernel || event.excludes_user) => {
            Refusal::new("it cannot tell user space from the kernel", "leave out the u or k")
        }
        Some(libc::EINVAL)
            if refuses_exclusion && pmu.try_group(&[event]).is_err_and(|it| is_forbidden(&it)) =>
        {
            Refusal::needs_kernel("it cannot leave the kernel out")
        }
        Some(libc::ENOENT | libc::EOPNOTSUPP | libc::EINVAL) => {
            Refusal::new("this CPU or kernel does not offer that event", SEE_LIST)
        }
        _ => Refusal::new(format!("the kernel refuses it: {error}"), SEE_LIST),
    }
}

fn lack_of_perf_event(pmu: &dyn Pmu) -> Option<Refusal> {
    let clock = Event::new(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_TASK_CLOCK.into());
    match pmu.try_group(&[clock.in_user_space()]) {
        Err(Failure::Refused(error)) => Some(Refusal::no_perf_event(&error)),
        _ => None,
    }
}

fn lack_of_hardware(pmu: &dyn Pmu) -> Option<Refusal> {
    let cycles = Event::new(perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CPU_CYCLES.into());
    match pmu.try_group(&[cycles.in_user_space()]) {
        Err(Failure::Refused(_)) => Some(lack_of_perf_event(pmu).unwrap_or_else(Refusal::no_hardware)),
        _ => None,
    }
}
