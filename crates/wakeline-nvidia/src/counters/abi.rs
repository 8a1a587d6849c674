//! What we use of CUPTI's profiling headers, under NVIDIA's names. `tests/test_gpu_counters.py` compares the two.
//!
//! Later versions add fields at the end, and tell by `structSize` that a caller lacks them.

#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::c_char;

pub const CUPTI_ERROR_OUT_OF_MEMORY: u32 = 8;
pub const CUPTI_ERROR_NOT_INITIALIZED: u32 = 15;
pub const CUPTI_ERROR_HARDWARE_BUSY: u32 = 26;
pub const CUPTI_ERROR_NOT_SUPPORTED: u32 = 27;
pub const CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED: u32 = 33;
pub const CUPTI_ERROR_INSUFFICIENT_PRIVILEGES: u32 = 35;
pub const CUPTI_ERROR_OLD_PROFILER_API_INITIALIZED: u32 = 36;
pub const CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES: u32 = 40;
pub const CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED: u32 = 41;
pub const CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED: u32 = 45;

pub const CUPTI_PROFILER_TYPE_RANGE_PROFILER: u32 = 0;
pub const CUPTI_PROFILER_TYPE_PM_SAMPLING: u32 = 1;
pub const CUPTI_METRIC_TYPE_COUNTER: u32 = 0;
pub const CUPTI_METRIC_TYPE_RATIO: u32 = 1;
pub const CUPTI_METRIC_TYPE_THROUGHPUT: u32 = 2;

pub const CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL: u32 = 0;
pub const CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL: u32 = 1;
pub const CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL: u32 = 1;

#[expect(non_upper_case_globals)]
pub const CUPTI_AutoRange: u32 = 1;
#[expect(non_upper_case_globals)]
pub const CUPTI_KernelReplay: u32 = 2;

type Names = *const *const c_char;

parameters! {
    cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params) {}
    cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params) { deviceIndex: usize, pChipName: *const c_char }

    cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params) {
        profilerType: u32, pChipName: *const c_char, pCounterAvailabilityImage: *const u8, pHostObject: usize
    }
    cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params) { pHostObject: usize }
    cuptiProfilerHostGetBaseMetrics(CUpti_Profiler_Host_GetBaseMetrics_Params) {
        pHostObject: usize, metricType: u32, ppMetricNames: Names, numMetrics: usize
    }
    cuptiProfilerHostGetSubMetrics(CUpti_Profiler_Host_GetSubMetrics_Params) {
        pHostObject: usize, metricType: u32, pMetricName: *const c_char, numOfSubmetrics: usize, ppSubMetrics: Names
    }
    cuptiProfilerHostGetMetricProperties(CUpti_Profiler_Host_GetMetricProperties_Params) {
        pHostObject: usize, pMetricName: *const c_char, pDescription: *const c_char, pHwUnit: *const c_char,
        pDimUnit: *const c_char, metricType: u32
    }
    cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params) {
        pHostObject: usize, ppMetricNames: Names, numMetrics: usize
    }
    cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize_Params) {
        pHostObject: usize, configImageSize: usize
    }
    cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params) {
        pHostObject: usize, configImageSize: usize, pConfigImage: *mut u8
    }
    cuptiProfilerHostGetNumOfPasses(CUpti_Profiler_Host_GetNumOfPasses_Params) {
        configImageSize: usize, pConfigImage: *mut u8, numOfPasses: usize
    }
    cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params) {
        pHostObject: usize, pCounterDataImage: *const u8, counterDataImageSize: usize, rangeIndex: usize,
        ppMetricNames: Names, numMetrics: usize, pMetricValues: *mut f64
    }

    cuptiPmSamplingGetCounterAvailability(CUpti_PmSampling_GetCounterAvailability_Params) {
        deviceIndex: usize, counterAvailabilityImageSize: usize, pCounterAvailabilityImage: *mut u8
    }
    cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params) { deviceIndex: usize, pPmSamplingObject: usize }
    cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params) { pPmSamplingObject: usize }
    cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params) {
        pPmSamplingObject: usize, configSize: usize, pConfig: *const u8, hardwareBufferSize: usize,
        samplingInterval: u64, triggerMode: u32, hwBufferAppendMode: u32
    }
    cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params) {
        pPmSamplingObject: usize, pMetricNames: Names, numMetrics: usize, maxSamples: u32, counterDataSize: usize
    }
    cuptiPmSamplingCounterDataImageInitialize(CUpti_PmSampling_CounterDataImage_Initialize_Params) {
        pPmSamplingObject: usize, counterDataSize: usize, pCounterData: *mut u8
    }
    cuptiPmSamplingStart(CUpti_PmSampling_Start_Params) { pPmSamplingObject: usize }
    cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params) { pPmSamplingObject: usize }
    cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params) {
        pPmSamplingObject: usize, pCounterDataImage: *mut u8, counterDataImageSize: usize, decodeStopReason: u32,
        overflow: u8
    }
    cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params) {
        pCounterDataImage: *const u8, counterDataImageSize: usize, numTotalSamples: usize,
        numPopulatedSamples: usize, numCompletedSamples: usize
    }
    cuptiPmSamplingCounterDataGetSampleInfo(CUpti_PmSampling_CounterData_GetSampleInfo_Params) {
        pPmSamplingObject: usize, pCounterDataImage: *const u8, counterDataImageSize: usize, sampleIndex: usize,
        startTimestamp: u64, endTimestamp: u64
    }

    cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params) { ctx: usize, pRangeProfilerObject: usize }
    cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params) { pRangeProfilerObject: usize }
    cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params) {
        pRangeProfilerObject: usize, pMetricNames: Names, numMetrics: usize, maxNumOfRanges: usize,
        maxNumRangeTreeNodes: u32, counterDataSize: usize
    }
    cuptiRangeProfilerCounterDataImageInitialize(CUpti_RangeProfiler_CounterDataImage_Initialize_Params) {
        pRangeProfilerObject: usize, counterDataSize: usize, pCounterData: *mut u8
    }
    cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params) {
        pRangeProfilerObject: usize, configSize: usize, pConfig: *const u8, counterDataImageSize: usize,
        pCounterDataImage: *mut u8, range: u32, replayMode: u32, maxRangesPerPass: usize, numNestingLevels: u16,
        minNestingLevel: u16, passIndex: usize, targetNestingLevel: u16
    }
    cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params) { pRangeProfilerObject: usize }
    cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params) {
        pRangeProfilerObject: usize, passIndex: usize, targetNestingLevel: usize, isAllPassSubmitted: u8
    }
    cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params) {
        pRangeProfilerObject: usize, numOfRangeDropped: usize
    }
    cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params) {
        pCounterDataImage: *const u8, counterDataImageSize: usize, numTotalRanges: usize
    }
}
