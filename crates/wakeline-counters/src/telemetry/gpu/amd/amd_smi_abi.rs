//! What we use of `amd_smi/amdsmi.h` in version 26, by its own names. A structure may end early.
#![allow(non_camel_case_types)]

pub const AMDSMI_LIB_VERSION_MAJOR: u32 = 26;
pub const AMDSMI_INIT_AMD_GPUS: u64 = 2;
pub const AMDSMI_MEM_TYPE_VRAM: u32 = 0;
pub const AMDSMI_CLK_TYPE_GFX: u32 = 0;
pub const AMDSMI_CLK_TYPE_MEM: u32 = 4;
pub const AMDSMI_TEMPERATURE_TYPE_EDGE: u32 = 0;
pub const AMDSMI_TEMPERATURE_TYPE_HOTSPOT: u32 = 1;
pub const AMDSMI_TEMP_CURRENT: u32 = 0;

#[repr(C)]
pub struct amdsmi_version_t {
    pub major: u32,
}

#[repr(C)]
pub struct amdsmi_kfd_info_t {
    pub kfd_id: u64,
    pub node_id: u32,
}

#[repr(C)]
pub struct amdsmi_engine_usage_t {
    pub gfx_activity: u32,
}

#[repr(C)]
pub struct amdsmi_power_info_t {
    pub socket_power: u64,
    pub current_socket_power: u32,
    pub average_socket_power: u32,
}

#[repr(C)]
pub struct amdsmi_clk_info_t {
    pub clk: u32,
}
