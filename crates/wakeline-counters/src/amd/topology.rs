//! The GPUs that AMD's driver publishes.
//!
//! The path and the calls are those of AMD's runtime, so whatever shows it another machine shows us the same.

use crate::devices::{field, numbered};
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::path::Path;

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";
/// sysfs gives at most a page.
const MOST_BYTES: usize = 64 << 10;
/// The kinds of memory bank that are a GPU's own: with and without access from the host.
const OWN_HEAPS: [u64; 2] = [1, 2];

pub struct Gpu {
    /// The driver's number, which counts the CPUs too.
    pub node: u32,
    /// The domain in the upper half, and the bus, device and function in the lowest 16 bits.
    pub pci_address: Option<u64>,
    pub unique_id: Option<u64>,
    pub architecture: Option<String>,
    pub memory_bytes: Option<u64>,
    /// Its device file, if that cannot be opened.
    pub refusal: Option<(String, io::Error)>,
}

pub fn has_driver() -> bool {
    fs::read_dir(NODES).is_ok()
}

/// A GPU's place here is its number in a trace. The runtime numbers them without the hidden ones, so those
/// come last.
pub fn gpus() -> Vec<Gpu> {
    let mut gpus: Vec<_> = numbered(Path::new(NODES), "").into_iter().filter_map(Gpu::at).collect();
    gpus.sort_by_key(Gpu::is_hidden);
    gpus
}

impl Gpu {
    fn at(node: u32) -> Option<Self> {
        let about = read(node, "properties")?;
        let property = |key| number(&about, key);
        property("simd_count").filter(|count| *count > 0)?;
        let banks = (0..property("mem_banks_count").unwrap_or(0))
            .map_while(|bank| read(node, &format!("mem_banks/{bank}/properties")))
            .filter(|bank| number(bank, "heap_type").is_some_and(|heap| OWN_HEAPS.contains(&heap)));
        let file = format!("/dev/dri/renderD{}", property("drm_render_minor").unwrap_or(0));
        let architecture =
            |version| format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
        Some(Self {
            node,
            pci_address: property("location_id").map(|place| property("domain").unwrap_or(0) << 32 | place),
            unique_id: property("unique_id").filter(|id| *id != 0),
            architecture: property("gfx_target_version").filter(|version| *version != 0).map(architecture),
            memory_bytes: banks.filter_map(|bank| number(&bank, "size_in_bytes")).reduce(u64::saturating_add),
            refusal: File::options().read(true).write(true).open(&file).err().map(|error| (file, error)),
        })
    }

    /// A container or a cgroup keeps it from us.
    pub fn is_hidden(&self) -> bool {
        let code = self.refusal.as_ref().and_then(|(_, error)| error.raw_os_error());
        matches!(code, Some(libc::ENOENT | libc::EPERM))
    }
}

fn number(text: &str, key: &str) -> Option<u64> {
    field(text, key)?.parse().ok()
}

fn read(node: u32, file: &str) -> Option<String> {
    let path = CString::new(format!("{NODES}/{node}/{file}")).ok()?;
    let mut bytes = vec![0u8; MOST_BYTES];
    // SAFETY: both strings end in a NUL, the length is the buffer's, and the stream is closed once.
    unsafe {
        let stream = libc::fopen(path.as_ptr(), c"re".as_ptr());
        if stream.is_null() {
            return None;
        }
        let length = libc::fread(bytes.as_mut_ptr().cast(), 1, bytes.len(), stream);
        libc::fclose(stream);
        bytes.truncate(length);
    }
    String::from_utf8(bytes).ok()
}
