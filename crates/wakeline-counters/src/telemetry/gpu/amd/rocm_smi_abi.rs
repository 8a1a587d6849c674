//! What we use of `rocm_smi/rocm_smi.h` in version 7, by its own names. A structure may end early.
#![allow(non_camel_case_types, non_upper_case_globals)]

pub const rocm_smi_VERSION_MAJOR: u32 = 7;
pub const RSMI_INIT_FLAG_THRAD_ONLY_MUTEX: u64 = 288230376151711744;
pub const RSMI_MEM_TYPE_VRAM: u32 = 0;
pub const RSMI_CLK_TYPE_SYS: u32 = 0;
pub const RSMI_CLK_TYPE_MEM: u32 = 4;
pub const RSMI_TEMP_TYPE_EDGE: u32 = 0;
pub const RSMI_TEMP_TYPE_JUNCTION: u32 = 1;
pub const RSMI_TEMP_CURRENT: u32 = 0;

#[repr(C)]
pub struct rsmi_version_t {
    pub major: u32,
}

#[repr(C)]
pub struct rsmi_frequencies_t {
    pub has_deep_sleep: u8,
    pub num_supported: u32,
    pub current: u32,
    pub frequency: [u64; 33],
}
