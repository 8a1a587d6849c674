//! The three formats in which a code object maps its instructions to lines.

/// Runs of instructions: the byte offset at which each ends, and its line, or 0 if it has none.
#[derive(Default)]
pub struct Lines(Vec<(u32, u32)>);

impl Lines {
    pub fn decode(minor: u8, table: &[u8], first_line: i32) -> Self {
        let mut lines = Self::default();
        match minor {
            9 => lines.decode_lnotab(table, first_line),
            10 => lines.decode_pairs(table, first_line),
            _ => lines.decode_locations(table, first_line),
        }
        lines
    }

    pub fn at(&self, offset: u32) -> Option<u32> {
        let run = self.0.partition_point(|&(end, _)| end <= offset);
        self.0.get(run).map(|&(_, line)| line).filter(|&line| line != 0)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    fn push(&mut self, length: u32, line: i32) {
        let line = line.max(0) as u32;
        let end = self.0.last().map_or(0, |&(end, _)| end).saturating_add(length);
        match self.0.last_mut() {
            Some(last) if last.1 == line => last.0 = end,
            _ => self.0.push((end, line)),
        }
    }

    /// Pairs of a length and the step to the line that follows it.
    fn decode_lnotab(&mut self, table: &[u8], mut line: i32) {
        for &[length, step] in table.as_chunks().0 {
            self.push(length.into(), line);
            line = line.wrapping_add((step as i8).into());
        }
        self.push(u32::MAX, line);
    }

    /// Pairs of a length and the step to its own line.
    fn decode_pairs(&mut self, table: &[u8], mut line: i32) {
        for &[length, step] in table.as_chunks().0 {
            if step as i8 == i8::MIN {
                self.push(length.into(), 0);
            } else {
                line = line.wrapping_add((step as i8).into());
                self.push(length.into(), line);
            }
        }
    }

    /// Entries whose first byte, alone in having its top bit set, holds a form and a count of instructions.
    fn decode_locations(&mut self, table: &[u8], mut line: i32) {
        const NO_LINE: u8 = 15;
        for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
            let form = entry[0] >> 3 & 15;
            line = line.wrapping_add(match form {
                10..=12 => i32::from(form - 10),
                13 | 14 => signed_varint(&entry[1..]),
                _ => 0,
            });
            self.push(2 * (u32::from(entry[0] & 7) + 1), if form == NO_LINE { 0 } else { line });
        }
    }
}

/// Six bits to a byte, lowest first, with the sign in the lowest bit.
fn signed_varint(bytes: &[u8]) -> i32 {
    let mut value = 0;
    for (byte, shift) in bytes.iter().zip((0..u32::BITS).step_by(6)) {
        value |= u32::from(byte & 63) << shift;
        if byte & 64 == 0 {
            break;
        }
    }
    let size = (value >> 1) as i32;
    if value & 1 == 0 { size } else { -size }
}
