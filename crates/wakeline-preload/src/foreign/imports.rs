//! Pointing the import slots of newly loaded objects at stand-ins.

use super::{Binding, LIBRARIES, Library, StandIn};
use crate::elf::{Import, Object};
use crate::runtimes::{notice_unseen, torch};
use crate::thread::Thread;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

/// Whether each of [`LIBRARIES`] has ever been loaded.
static IS_PRESENT: [AtomicBool; LIBRARIES.len()] = [const { AtomicBool::new(false) }; LIBRARIES.len()];
/// How many objects the program started with. The dynamic linker searches them first, in order.
static INITIAL_OBJECTS: AtomicUsize = AtomicUsize::new(0);
static HAS_GLOBAL_PLUGINS: AtomicBool = AtomicBool::new(false);

/// One call of `dlopen`.
#[derive(Clone, Copy)]
pub struct Load {
    /// The object that was asked for.
    pub root: Object,
    pub is_deep: bool,
}

pub fn expect_global_plugins() {
    HAS_GLOBAL_PLUGINS.store(true, Relaxed);
}

/// Does its work once, which must be before the first `dlopen`.
pub fn hook_initial(thread: &Thread) {
    if INITIAL_OBJECTS.load(Relaxed) == 0 {
        INITIAL_OBJECTS.store(Object::initial().count(), Relaxed);
        Object::initial().for_each(|object| look_for_libraries(thread, &object));
        Object::initial().for_each(|object| hook(thread, &object, None));
    }
}

/// Comes before [`hook`], for all the objects of a load.
pub fn look_for_libraries(thread: &Thread, object: &Object) {
    for (library, is_present) in LIBRARIES.iter().zip(&IS_PRESENT) {
        if library.is_wanted(thread) && object.defines(library.probe) {
            is_present.store(true, Relaxed);
        }
    }
}

pub fn hook(thread: &Thread, object: &Object, load: Option<Load>) {
    torch::observe(thread, object);
    for (library, _) in LIBRARIES.iter().zip(&IS_PRESENT).filter(|(_, is_present)| is_present.load(Relaxed)) {
        for import in object.slots() {
            if let Some(stand_in) = library.stand_in(import.name.to_bytes())
                && !redirect(object, &import, load, library, stand_in)
            {
                notice_unseen(thread, import.name.to_bytes());
            }
        }
    }
}

/// False if calls that should be seen will not be.
fn redirect(
    object: &Object,
    import: &Import,
    load: Option<Load>,
    library: &Library,
    stand_in: &'static StandIn,
) -> bool {
    let (name, bound) = (import.name.to_bytes(), import.value());
    let is_lazy =
        object.segment_of(libc::PT_LOAD, bound).is_some() && object.function(name, false) != Some(bound);
    let target = if is_lazy {
        match future_provider(object, name, load) {
            Ok(provider) => provider.and_then(|provider| Some((provider, provider.function(name, false)?))),
            Err(Unsure) => return false,
        }
    } else {
        Object::containing(bound).map(|(provider, _)| (provider, bound))
    };
    let Some((provider, real)) = target else { return true };
    // It has been here before.
    if provider.is_ours() {
        return true;
    }
    (library.accept)(object, &provider).is_none_or(|context| {
        Binding { stand_in, real, context }.stub().is_some_and(|stub| object.write_slot(import.slot, stub))
    })
}

struct Unsure;

/// The object in which the dynamic linker will find `name` for `caller`. A wrong guess would split
/// a program between two runtimes, and the linker's search lists are private, so it may be unsure.
fn future_provider(caller: &Object, name: &[u8], load: Option<Load>) -> Result<Option<Object>, Unsure> {
    let providers = || Object::all().enumerate().filter(|(_, object)| object.function(name, false).is_some());
    let Some((place, first)) = providers().next() else { return Ok(None) };
    let Some(Load { root, is_deep }) = load else { return Ok(Some(first)) };
    if place < INITIAL_OBJECTS.load(Relaxed) && !is_deep || providers().count() == 1 {
        return Ok(Some(first));
    }
    if !is_deep && HAS_GLOBAL_PLUGINS.load(Relaxed) {
        return Err(Unsure);
    }
    // What is left is a search of the root and then its dependencies, breadth first.
    let nearest = |object: &Object| {
        let provider_called = |soname| providers().find(|(_, provider)| provider.soname() == Some(soname));
        let own = object.function(name, false).map(|_| *object);
        own.or_else(|| object.needed().find_map(provider_called).map(|(_, provider)| provider))
    };
    let agreed =
        nearest(&root).filter(|found| nearest(caller).is_some_and(|own| own.handle() == found.handle()));
    agreed.map(Some).ok_or(Unsure)
}
