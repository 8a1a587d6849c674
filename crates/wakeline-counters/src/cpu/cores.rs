//! The kinds of core whose events we have encodings for.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Core {
    Skylake,
    IceLake,
    SapphireRapids,
    Zen2,
    Zen3,
    Zen4,
    Zen5,
    Neoverse,
}

impl Core {
    pub const ALL: [Self; 8] = {
        use Core::*;
        [Skylake, IceLake, SapphireRapids, Zen2, Zen3, Zen4, Zen5, Neoverse]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Skylake => "Skylake",
            Self::IceLake => "Ice Lake",
            Self::SapphireRapids => "Sapphire Rapids",
            Self::Zen2 => "Zen 2",
            Self::Zen3 => "Zen 3",
            Self::Zen4 => "Zen 4",
            Self::Zen5 => "Zen 5",
            Self::Neoverse => "Neoverse",
        }
    }

    pub fn here() -> Option<Self> {
        static HERE: LazyLock<Option<Core>> =
            LazyLock::new(|| Core::described_by(&std::fs::read_to_string("/proc/cpuinfo").ok()?));
        *HERE
    }

    fn described_by(cpuinfo: &str) -> Option<Self> {
        let field = |key| {
            let mut pairs = cpuinfo.lines().filter_map(|line| line.split_once(':'));
            pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
        };
        if field("CPU implementer") == Some("0x41") {
            // N1, V1, N2 and V2.
            return ["0xd0c", "0xd40", "0xd49", "0xd4f"]
                .contains(&field("CPU part")?)
                .then_some(Self::Neoverse);
        }
        let number = |key| field(key)?.parse::<u32>().ok();
        match (field("vendor_id")?, number("cpu family")?, number("model")?) {
            ("GenuineIntel", 6, 0x4e | 0x55 | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6) => Some(Self::Skylake),
            ("GenuineIntel", 6, 0x6a | 0x6c | 0x7d | 0x7e | 0x8c | 0x8d | 0xa7) => Some(Self::IceLake),
            // Emerald and Granite Rapids keep the events that we use.
            ("GenuineIntel", 6, 0x8f | 0xcf | 0xad | 0xae) => Some(Self::SapphireRapids),
            ("AuthenticAMD", 0x17, 0x30..) => Some(Self::Zen2),
            ("AuthenticAMD", 0x19, 0x00..=0x0f | 0x20..=0x5f) => Some(Self::Zen3),
            ("AuthenticAMD", 0x19, 0x10..=0x1f | 0x60..=0xaf) => Some(Self::Zen4),
            ("AuthenticAMD", 0x1a, 0x00..=0x2f | 0x40..=0x4f | 0x60..=0x7f) => Some(Self::Zen5),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Core;

    #[test]
    fn cores_are_told_apart_and_others_are_not_guessed() {
        let x86 = |vendor, family, model| {
            Core::described_by(&format!(
                "vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel name\t: x\nmodel\t\t: {model}"
            ))
        };
        assert_eq!(x86("GenuineIntel", 6, 143), Some(Core::SapphireRapids));
        assert_eq!(x86("AuthenticAMD", 25, 1), Some(Core::Zen3));
        assert_eq!(x86("AuthenticAMD", 25, 17), Some(Core::Zen4));
        assert_eq!(x86("GenuineIntel", 6, 151), None, "Alder Lake has two kinds of core");
        assert_eq!(Core::described_by("CPU implementer\t: 0x41\nCPU part\t: 0xd4f"), Some(Core::Neoverse));
        assert_eq!(Core::described_by("CPU implementer\t: 0x46\nCPU part\t: 0x001"), None);
    }
}
