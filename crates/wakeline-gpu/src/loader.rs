//! What we ask of the dynamic loader.

use libc::{Elf64_Phdr, c_int, c_void, dl_phdr_info};
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::{mem, slice};

/// A shared library that stays loaded for good.
#[derive(Clone, Copy)]
pub struct Library(NonNull<c_void>);

// SAFETY: a handle is only a token for the loader, which has its own lock.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    pub fn load(path: &Path) -> Option<Self> {
        Self::open(path, 0)
    }

    pub fn already_loaded(path: &Path) -> Option<Self> {
        Self::open(path, libc::RTLD_NOLOAD)
    }

    fn open(path: &Path, flags: c_int) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: the path is terminated.
        found(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | flags) }).map(Self)
    }

    /// Where the loader found it.
    pub fn folder(self) -> Option<PathBuf> {
        let mut origin = [0_u8; libc::PATH_MAX as usize];
        // SAFETY: the handle is never closed, and the answer is a path.
        let result =
            unsafe { libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_ORIGIN, origin.as_mut_ptr().cast()) };
        let folder = CStr::from_bytes_until_nul(&origin).ok().filter(|_| result == 0)?;
        Some(OsStr::from_bytes(folder.to_bytes()).into())
    }

    pub fn symbol(self, name: &str) -> Option<NonNull<c_void>> {
        let name = CString::new(name).ok()?;
        // SAFETY: the handle is never closed, and the name is terminated.
        found(unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) })
    }

    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F>(self, name: &str) -> Option<F> {
        // SAFETY: the caller's promise.
        self.symbol(name).map(|found| unsafe { mem::transmute_copy::<NonNull<c_void>, F>(&found) })
    }
}

fn found(result: *mut c_void) -> Option<NonNull<c_void>> {
    // Or the program's next `dlerror` would report our failure.
    // SAFETY: it takes no arguments.
    unsafe { libc::dlerror() };
    NonNull::new(result)
}

/// The executable or a library, as it lies in memory.
pub struct LoadedObject<'a> {
    pub path: &'a Path,
    pub base: usize,
    pub segments: &'a [Elf64_Phdr],
}

/// The first loaded object whose file's name begins so.
pub fn find_object(prefix: &str) -> Option<PathBuf> {
    let mut found = None;
    for_each_object(|object| {
        if object.path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes())) {
            found.get_or_insert_with(|| object.path.into());
        }
    });
    found
}

/// No object can be unloaded while `visit` runs, and `visit` must not call the loader.
pub fn for_each_object<Visit: FnMut(LoadedObject)>(mut visit: Visit) {
    unsafe extern "C" fn each<Visit: FnMut(LoadedObject)>(
        info: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a mapped object, and passes back the closure that we gave it.
        unsafe {
            let info = &*info;
            (*visit.cast::<Visit>())(LoadedObject {
                path: Path::new(OsStr::from_bytes(CStr::from_ptr(info.dlpi_name).to_bytes())),
                base: info.dlpi_addr as usize,
                segments: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            });
        }
        0
    }
    // SAFETY: `each` gets the type of closure that it expects.
    unsafe { libc::dl_iterate_phdr(Some(each::<Visit>), (&raw mut visit).cast()) };
}

/// Declares a table of a library's functions, each of which returns a status. Those marked `safe` take no
/// pointer that could dangle.
#[macro_export]
macro_rules! functions {
    (@type safe $($type:ty),*) => { extern "C" fn($($type),*) -> u32 };
    (@type unsafe $($type:ty),*) => { unsafe extern "C" fn($($type),*) -> u32 };
    ($visibility:vis struct $name:ident { $($safety:tt $field:ident = $symbol:ident($($type:ty),*);)* }) => {
        $visibility struct $name {
            $(pub $field: $crate::functions!(@type $safety $($type),*),)*
        }

        impl $name {
            /// The error is the name of a missing function.
            pub fn resolve(library: $crate::loader::Library) -> Result<Self, &'static str> {
                Ok(Self {$($field: {
                    let address = library.symbol(stringify!($symbol)).ok_or(stringify!($symbol))?;
                    // SAFETY: this is the function's type in the vendor's headers.
                    unsafe {
                        std::mem::transmute::<
                            std::ptr::NonNull<std::ffi::c_void>,
                            $crate::functions!(@type $safety $($type),*),
                        >(address)
                    }
                },)*})
            }
        }
    };
}
