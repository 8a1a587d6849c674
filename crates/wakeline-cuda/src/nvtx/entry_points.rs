//! The NVTX functions that we implement.

use super::abi::{NVTX_CB_MODULE_CORE as CORE, NVTX_CB_MODULE_CORE2 as CORE2, nvtxEventAttributes_t};
use super::event::{Event, Text};
use super::names::{self, Domain, Registered};
use super::regions;
use libc::{c_char, c_int, wchar_t};
use wakeline_gpu::errno;

type Ascii = *const c_char;
type Wide = *const wchar_t;
type Attributes = *const nvtxEventAttributes_t;
/// Null is the default domain.
type Handle = Option<&'static Domain>;

/// `module callback_id Name(parameters) -> result = body;`
macro_rules! entry_points {
    ($($module:ident $id:literal $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)? = $body:expr;)*) => {
        pub const ALL: &[(u32, u32, *const ())] = &[$({
            #[allow(non_snake_case, unused_unsafe)]
            unsafe extern "C" fn $name($($parameter: $type),*) $(-> $result)? {
                let _errno = errno::Preserved::new();
                // SAFETY: NVTX requires the program's pointers to be valid until the call returns.
                unsafe { $body }
            }
            ($module, $id, $name as *const ())
        }),*];
    };
}

entry_points! {
    CORE 1 MarkEx(event: Attributes) = regions::mark(None, Event::described(event));
    CORE 2 MarkA(name: Ascii) = regions::mark(None, Text::ascii(name).into());
    CORE 3 MarkW(name: Wide) = regions::mark(None, Text::wide(name).into());
    CORE 4 RangeStartEx(event: Attributes) -> u64 = regions::start(None, Event::described(event));
    CORE 5 RangeStartA(name: Ascii) -> u64 = regions::start(None, Text::ascii(name).into());
    CORE 6 RangeStartW(name: Wide) -> u64 = regions::start(None, Text::wide(name).into());
    CORE 7 RangeEnd(id: u64) = regions::end(id);
    CORE 8 RangePushEx(event: Attributes) -> c_int = regions::push(None, Event::described(event));
    CORE 9 RangePushA(name: Ascii) -> c_int = regions::push(None, Text::ascii(name).into());
    CORE 10 RangePushW(name: Wide) -> c_int = regions::push(None, Text::wide(name).into());
    CORE 11 RangePop() -> c_int = regions::pop(None);
    CORE 12 NameCategoryA(id: u32, name: Ascii) = names::name_category(None, id, &Text::ascii(name));
    CORE 13 NameCategoryW(id: u32, name: Wide) = names::name_category(None, id, &Text::wide(name));
    CORE 14 NameOsThreadA(tid: u32, name: Ascii) = names::name_thread(tid, &Text::ascii(name));
    CORE 15 NameOsThreadW(tid: u32, name: Wide) = names::name_thread(tid, &Text::wide(name));

    CORE2 1 DomainMarkEx(domain: Handle, event: Attributes) = regions::mark(domain, Event::described(event));
    CORE2 2 DomainRangeStartEx(domain: Handle, event: Attributes) -> u64 =
        regions::start(domain, Event::described(event));
    CORE2 3 DomainRangeEnd(_domain: Handle, id: u64) = regions::end(id);
    CORE2 4 DomainRangePushEx(domain: Handle, event: Attributes) -> c_int =
        regions::push(domain, Event::described(event));
    CORE2 5 DomainRangePop(domain: Handle) -> c_int = regions::pop(domain);
    CORE2 8 DomainNameCategoryA(domain: Handle, id: u32, name: Ascii) =
        names::name_category(domain, id, &Text::ascii(name));
    CORE2 9 DomainNameCategoryW(domain: Handle, id: u32, name: Wide) =
        names::name_category(domain, id, &Text::wide(name));
    CORE2 10 DomainRegisterStringA(_domain: Handle, text: Ascii) -> &'static Registered =
        names::register(&Text::ascii(text));
    CORE2 11 DomainRegisterStringW(_domain: Handle, text: Wide) -> &'static Registered =
        names::register(&Text::wide(text));
    CORE2 12 DomainCreateA(name: Ascii) -> &'static Domain = names::domain(&Text::ascii(name));
    CORE2 13 DomainCreateW(name: Wide) -> &'static Domain = names::domain(&Text::wide(name));
}
