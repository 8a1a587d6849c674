//! The global definitions, to which events refer by number.

use super::{Archive, Location, Outcome};
use crate::Result;
use crate::otf2::abi::{self, LocationGroupType, LocationType, MetricMode, Paradigm, Role, UNDEFINED};

const LONGEST_TEXT_BYTES: usize = 1 << 20;
/// Past this, texts and regions are defined again when they are next used.
const HELD_BYTES: usize = 64 << 20;
const ENTRY_BYTES: usize = 128;

/// How many definitions of each kind there are. OTF2 wants each kind numbered from 0.
#[derive(Default)]
pub struct Counts {
    texts: u32,
    regions: u32,
    nodes: u32,
    location_groups: u32,
    locations: u64,
    groups: u32,
    metrics: u32,
}

impl Archive {
    fn text(&mut self, text: &str) -> Result<u32> {
        if let Some(&number) = self.texts.get(text) {
            return Ok(number);
        }
        if self.held_bytes > HELD_BYTES {
            (self.texts, self.regions, self.held_bytes) = Default::default();
        }
        let end =
            (0..=text.len().min(LONGEST_TEXT_BYTES)).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
        let terminated = text[..end].replace('\0', "\\x00") + "\0";
        let number = next(&mut self.counts.texts);
        call!(self.GlobalDefWriter_WriteString(self.definitions, number, terminated.as_ptr().cast()))?;
        self.held_bytes += ENTRY_BYTES + text.len();
        self.texts.insert(text.into(), number);
        Ok(number)
    }

    pub fn region(&mut self, name: &str, description: &str, role: Role, paradigm: Paradigm) -> Result<u32> {
        let (name, description) = (self.text(name)?, self.text(description)?);
        if let Some(&number) = self.regions.get(&(name, description, role, paradigm)) {
            return Ok(number);
        }
        let number = next(&mut self.counts.regions);
        call!(self.GlobalDefWriter_WriteRegion(
            self.definitions,
            number,
            name,
            name,
            description,
            role as u8,
            paradigm as u8,
            0,
            UNDEFINED,
            0,
            0
        ))?;
        self.regions.insert((name, description, role, paradigm), number);
        Ok(number)
    }

    pub fn system_node(&mut self, name: &str, class: &str, parent: Option<u32>) -> Result<u32> {
        let (name, class, number) = (self.text(name)?, self.text(class)?, next(&mut self.counts.nodes));
        let parent = parent.unwrap_or(UNDEFINED);
        call!(self.GlobalDefWriter_WriteSystemTreeNode(self.definitions, number, name, class, parent))?;
        Ok(number)
    }

    /// With a creator it is an accelerator, and otherwise a process.
    pub fn location_group(&mut self, name: &str, node: u32, creator: Option<u32>) -> Result<u32> {
        let (name, number) = (self.text(name)?, next(&mut self.counts.location_groups));
        let kind =
            if creator.is_some() { LocationGroupType::Accelerator } else { LocationGroupType::Process };
        let creator = creator.unwrap_or(UNDEFINED);
        call!(self.GlobalDefWriter_WriteLocationGroup(
            self.definitions,
            number,
            name,
            kind as u8,
            node,
            creator
        ))?;
        Ok(number)
    }

    pub fn metric(&mut self, name: &str, unit: &str, mode: MetricMode) -> Result<u32> {
        let (name, unit, number) = (self.text(name)?, self.text(unit)?, next(&mut self.counts.metrics));
        call!(self.GlobalDefWriter_WriteMetricMember(
            self.definitions,
            number,
            name,
            name,
            abi::METRIC_TYPE_OTHER,
            mode as u8,
            abi::TYPE_DOUBLE,
            abi::BASE_DECIMAL,
            0,
            unit
        ))?;
        call!(self.GlobalDefWriter_WriteMetricClass(
            self.definitions,
            number,
            1,
            &number,
            abi::METRIC_ASYNCHRONOUS,
            abi::RECORDER_KIND_ABSTRACT
        ))?;
        Ok(number)
    }

    /// The location of each rank. It comes before the communicators.
    pub fn world(&mut self, locations: &[u64]) -> Result<()> {
        self.mpi_group("MPI ranks", abi::GROUP_TYPE_COMM_LOCATIONS, 0, locations).map(drop)
    }

    pub fn communicator(&mut self, number: u32, name: &str, ranks: &[u64]) -> Result<()> {
        let group =
            self.mpi_group(name, abi::GROUP_TYPE_COMM_GROUP, abi::GROUP_FLAG_GLOBAL_MEMBERS, ranks)?;
        let name = self.text(name)?;
        call!(self.GlobalDefWriter_WriteComm(self.definitions, number, name, group, UNDEFINED, 0)).map(drop)
    }

    fn mpi_group(&mut self, name: &str, kind: u8, flags: u32, members: &[u64]) -> Result<u32> {
        let (name, number) = (self.text(name)?, next(&mut self.counts.groups));
        call!(self.GlobalDefWriter_WriteGroup(
            self.definitions,
            number,
            name,
            kind,
            Paradigm::Mpi as u8,
            flags,
            members.len() as u32,
            members.as_ptr()
        ))?;
        Ok(number)
    }

    pub fn open_location(&mut self, name: &str, kind: LocationType, group: u32) -> Result<Location> {
        let (name, number) = (self.text(name)?, self.counts.locations);
        self.counts.locations += 1;
        Ok(Location {
            number,
            writer: call!(self.Archive_GetEvtWriter(self.archive, number))?,
            name,
            kind,
            group,
        })
    }

    pub fn close_location(&mut self, Location { number, writer, name, kind, group }: Location) -> Result<()> {
        let mut events = 0;
        call!(self.EvtWriter_GetNumberOfEvents(writer, &mut events))?;
        call!(self.Archive_CloseEvtWriter(self.archive, writer))?;
        // Readers expect a file of local definitions, even if it has none.
        let local = call!(self.Archive_GetDefWriter(self.archive, number))?;
        call!(self.Archive_CloseDefWriter(self.archive, local))?;
        call!(self.GlobalDefWriter_WriteLocation(self.definitions, number, name, kind as u8, events, group))
            .map(drop)
    }

    pub fn has_locations(&self) -> bool {
        self.counts.locations > 0
    }

    /// Goes with the next event.
    pub fn integer_attribute(&mut self, name: &'static str, value: i64) -> Result<()> {
        let attribute = self.attribute(name, abi::TYPE_INT64)?;
        call!(self.AttributeList_AddInt64(self.attribute_list, attribute, value)).map(drop)
    }

    pub fn text_attribute(&mut self, name: &'static str, value: &str) -> Result<()> {
        let (attribute, value) = (self.attribute(name, abi::TYPE_STRING)?, self.text(value)?);
        call!(self.AttributeList_AddStringRef(self.attribute_list, attribute, value)).map(drop)
    }

    fn attribute(&mut self, name: &'static str, kind: u8) -> Result<u32> {
        if let Some(&number) = self.attributes.get(name) {
            return Ok(number);
        }
        let (text, number) = (self.text(name)?, self.attributes.len() as u32);
        call!(self.GlobalDefWriter_WriteAttribute(self.definitions, number, text, text, kind))?;
        self.attributes.insert(name, number);
        Ok(number)
    }
}

fn next(count: &mut u32) -> u32 {
    std::mem::replace(count, *count + 1)
}
