//! Device numbers.

pub fn host_number(cuda_ordinal: u32) -> i64 {
    cuda_ordinal.into()
}
