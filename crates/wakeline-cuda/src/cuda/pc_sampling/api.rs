//! The CUPTI functions that PC sampling needs, and what their refusals mean.

use super::abi::*;
use std::ops::Deref;
use wakeline_nvidia::Cupti;

wakeline_gpu::functions! {
    pub struct Functions {
        unsafe device_of = cuptiGetDeviceId(usize, &mut u32);
        unsafe enable = cuptiPCSamplingEnable(&mut CUpti_PCSamplingEnableParams);
        unsafe disable = cuptiPCSamplingDisable(&mut CUpti_PCSamplingEnableParams);
        unsafe count_reasons = cuptiPCSamplingGetNumStallReasons(&mut CUpti_PCSamplingGetNumStallReasonsParams);
        unsafe name_reasons = cuptiPCSamplingGetStallReasons(&mut CUpti_PCSamplingGetStallReasonsParams);
        unsafe configure = cuptiPCSamplingSetConfigurationAttribute(&mut CUpti_PCSamplingConfigurationInfoParams);
        unsafe get_data = cuptiPCSamplingGetData(&mut CUpti_PCSamplingGetDataParams);
        unsafe get_crc = cuptiGetCubinCrc(&mut CUpti_GetCubinCrcParams);
        unsafe find_line = cuptiGetSassToSourceCorrelation(&mut CUpti_GetSassToSourceCorrelationParams);
    }
}

pub struct Api {
    cupti: &'static Cupti,
    functions: Functions,
}

impl Deref for Api {
    type Target = Functions;

    fn deref(&self) -> &Functions {
        &self.functions
    }
}

impl Api {
    pub fn new(cupti: &'static Cupti) -> Result<Self, String> {
        let lacks = |missing| format!("{} lacks {missing}", cupti.path.display());
        Ok(Self { cupti, functions: Functions::resolve(cupti.library).map_err(lacks)? })
    }

    pub fn check(&self, action: &str, result: u32) -> Result<(), String> {
        let meaning = match result {
            CUPTI_ERROR_INSUFFICIENT_PRIVILEGES | CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => {
                ". Only administrators may profile this GPU (ERR_NVGPUCTRPERM): run with CAP_SYS_ADMIN, or \
                 have the nvidia module loaded with NVreg_RestrictProfilingToAdminUsers=0"
            }
            CUPTI_ERROR_NOT_SUPPORTED => ". This GPU, or the mode that it is in, has no PC sampling",
            CUPTI_ERROR_HARDWARE_BUSY | CUPTI_ERROR_UNKNOWN => {
                ". Another profiler may be using this GPU's counters: stop it, or pause DCGM with \
                 `dcgmi profile --pause`"
            }
            _ => "",
        };
        self.cupti.check(action, result).map_err(|cause| cause + meaning)
    }
}
