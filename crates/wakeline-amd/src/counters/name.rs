//! The ways to write one of AMD's counters. Only a GPU can say whether it has the counter.

use wakeline_gpu::counters::Refusal;

const PAPI_PREFIX: &str = "rocp_sdk:::";
/// The hardware blocks, with which the names of their counters begin.
const BLOCKS: [&str; 15] =
    ["CPC", "CPF", "CPG", "GDS", "GL1C", "GL2C", "GRBM", "SPI", "SQ", "SQC", "TA", "TCA", "TCC", "TCP", "TD"];

#[derive(Debug, PartialEq)]
pub enum Name<'a> {
    /// `SQ_WAVES`: each of its instances.
    Plain(&'a str),
    /// `accumulate(SQ_LEVEL_WAVES,HIGH_RES)`, as a derived metric asks for it.
    Accumulated { counter: &'a str, resolution: &'a str },
    /// `rocp_sdk:::SQ_WAVES:DIMENSION_XCC=0:device=1`: the sum of the instances at those places, on one GPU.
    Papi { counter: &'a str, places: Vec<(&'a str, u32)>, device: i64 },
}

impl<'a> Name<'a> {
    pub fn parse(name: &'a str) -> Result<Self, Refusal> {
        if has_papi_form(name) {
            let hint = "write it as in rocp_sdk:::SQ_WAVES:DIMENSION_INSTANCE=0:device=1";
            return parse_papi(name)
                .map_err(|cause| Refusal::new(format!("cannot read \"{name}\": {cause}"), hint));
        }
        let arguments =
            name.strip_prefix("accumulate(").and_then(|rest| rest.strip_suffix(')')?.split_once(','));
        Ok(arguments
            .map_or(Self::Plain(name), |(counter, resolution)| Self::Accumulated { counter, resolution }))
    }

    pub fn counter(&self) -> &'a str {
        match self {
            Self::Plain(counter) | Self::Accumulated { counter, .. } | Self::Papi { counter, .. } => counter,
        }
    }

    pub fn is_for(&self, gpu: i64) -> bool {
        !matches!(self, Self::Papi { device, .. } if *device != gpu)
    }
}

fn parse_papi(name: &str) -> Result<Name<'_>, String> {
    if !name.get(..PAPI_PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PAPI_PREFIX)) {
        return Err("three colons must follow rocp_sdk".into());
    }
    let mut parts = name[PAPI_PREFIX.len()..].split(':');
    let counter = parts.next().filter(|counter| is_word(counter)).ok_or("no counter's name follows :::")?;
    let mut places: Vec<(&str, u32)> = Vec::new();
    for part in parts {
        let qualifier = part.split_once('=').and_then(|(key, index)| Some((key, index.parse().ok()?)));
        let (key, index) = qualifier
            .filter(|(key, _)| is_word(key))
            .ok_or_else(|| format!("the qualifier \"{part}\" is not NAME=NUMBER"))?;
        if places.iter().any(|(earlier, _)| earlier.eq_ignore_ascii_case(key)) {
            return Err(format!("{key} is given twice"));
        }
        places.push((key, index));
    }
    let device = places.extract_if(.., |(key, _)| key.eq_ignore_ascii_case("device")).next();
    Ok(Name::Papi { counter, places, device: device.map_or(0, |(_, number)| number.into()) })
}

pub fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// It may still be malformed.
pub fn has_papi_form(name: &str) -> bool {
    name.split_once(':').is_some_and(|(component, _)| component.eq_ignore_ascii_case("rocp_sdk"))
}

/// Such as `SQ_WAVES`. The names of derived ones, such as `VALUBusy`, have no such mark.
pub fn is_of_block(name: &str) -> bool {
    is_word(name) && name.split_once('_').is_some_and(|(block, _)| BLOCKS.contains(&block))
}
