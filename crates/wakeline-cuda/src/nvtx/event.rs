//! What the program says about one range or mark.

use super::abi::*;
use super::names::{self, Domain, Registered};
use libc::{c_char, wchar_t};
use std::borrow::Cow;
use std::ffi::CStr;
use std::ops::Deref;
use std::slice;
use wakeline_gpu::label::{JsonFloat, JsonString, Label};

/// One of the program's strings. A null pointer reads as empty.
#[derive(Default)]
pub struct Text<'a>(Cow<'a, [u8]>);

impl Text<'_> {
    pub unsafe fn ascii(text: *const c_char) -> Self {
        if text.is_null() {
            return Self::default();
        }
        // SAFETY: the caller passes a terminated string.
        Self(unsafe { CStr::from_ptr(text) }.to_bytes().into())
    }

    pub unsafe fn wide(text: *const wchar_t) -> Self {
        if text.is_null() {
            return Self::default();
        }
        // SAFETY: the caller passes a terminated string, and on Linux its units are code points.
        let units = unsafe { slice::from_raw_parts(text.cast::<u32>(), libc::wcslen(text)) };
        let characters =
            units.iter().map(|&unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER));
        Self(String::from_iter(characters).into_bytes().into())
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Default)]
pub struct Event<'a> {
    name: Text<'a>,
    attributes: Option<&'a nvtxEventAttributes_t>,
}

impl<'a> From<Text<'a>> for Event<'a> {
    fn from(name: Text<'a>) -> Self {
        Self { name, attributes: None }
    }
}

impl Event<'_> {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// The `size` field is not checked: every version of the structure has one layout, and many programs
    /// leave the field zero.
    pub unsafe fn described(attributes: *const nvtxEventAttributes_t) -> Self {
        // SAFETY: the caller passes null or attributes, whose `messageType` says what `message` points to.
        unsafe {
            let Some(attributes) = attributes.as_ref() else { return Self::default() };
            let name = match attributes.messageType {
                NVTX_MESSAGE_TYPE_ASCII => Text::ascii(attributes.message.cast()),
                NVTX_MESSAGE_TYPE_UNICODE => Text::wide(attributes.message.cast()),
                NVTX_MESSAGE_TYPE_REGISTERED => match attributes.message.cast::<Registered>().as_ref() {
                    Some(registered) => Text(Cow::Borrowed(&registered.text)),
                    None => Text::default(),
                },
                _ => Text::default(),
            };
            Self { name, attributes: Some(attributes) }
        }
    }

    pub fn label<'b>(&self, domain: Option<&Domain>, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        let mut label = Label::new(buffer, &self.name);
        if let Some(domain) = domain {
            label.argument("domain", &domain.name_as_json);
        }
        if let Some(attributes) = self.attributes {
            add_category(&mut label, domain, attributes.category);
            add_payload(&mut label, attributes.payloadType, attributes.payload);
        }
        label.finish()
    }
}

fn add_category(label: &mut Label, domain: Option<&Domain>, category: u32) {
    if category != 0 {
        match names::category(domain, category) {
            Some(name) => label.argument("category", JsonString(name)),
            None => label.argument("category", category),
        }
    }
}

fn add_payload(label: &mut Label, payload_type: u32, bits: u64) {
    match payload_type {
        NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 => label.argument("payload", bits),
        NVTX_PAYLOAD_TYPE_INT64 => label.argument("payload", bits as i64),
        NVTX_PAYLOAD_TYPE_DOUBLE => label.argument("payload", JsonFloat(f64::from_bits(bits))),
        NVTX_PAYLOAD_TYPE_UNSIGNED_INT32 => label.argument("payload", bits as u32),
        NVTX_PAYLOAD_TYPE_INT32 => label.argument("payload", bits as i32),
        NVTX_PAYLOAD_TYPE_FLOAT => label.argument("payload", JsonFloat(f32::from_bits(bits as u32))),
        _ => {}
    }
}
