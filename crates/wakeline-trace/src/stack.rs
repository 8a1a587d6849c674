//! What the text in `samples.state` and `samples.stack` means to a reader.

/// Stands for a stack or a frame that is not known.
pub const UNKNOWN: &str = "[unknown]";
/// Stands for the stack of time in the kernel, which takes privileges to see.
pub const KERNEL: &str = "[kernel]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Running,
    Kernel,
    Runnable,
    Blocked,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Running, Self::Kernel, Self::Runnable, Self::Blocked];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Kernel => "kernel",
            Self::Runnable => "runnable",
            Self::Blocked => "blocked",
        }
    }

    /// `None` for a row that is no thread's time: a GPU's, or one in a state of a later version.
    pub fn of_thread(state: Option<&str>, device: Option<i64>) -> Option<Self> {
        Self::ALL.into_iter().find(|known| device.is_none() && state == Some(known.name()))
    }

    /// What to call time in this state that has no stack.
    pub fn missing_stack(self) -> &'static str {
        if self == Self::Kernel { KERNEL } else { UNKNOWN }
    }

    pub fn is_on_cpu(self) -> bool {
        matches!(self, Self::Running | Self::Kernel)
    }
}

/// A stack's lines, from the root. There is at least one, and none is empty.
pub fn lines(stack: &str) -> impl DoubleEndedIterator<Item = &str> {
    stack.split('\n').map(|line| if line.is_empty() { UNKNOWN } else { line })
}

/// One line of a stack. Only a Python frame has a file and a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame<'a> {
    pub name: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<i64>,
}

impl<'a> Frame<'a> {
    pub fn parse(text: &'a str) -> Self {
        let python = || {
            let numbered = text.strip_suffix(')')?;
            let before =
                numbered.trim_end_matches(|character: char| character.is_ascii_digit() || character == '?');
            let line = numbered[before.len()..].parse().ok();
            let (name, file) = before.strip_suffix(':')?.split_once(" (")?;
            Some(Self { name, file: Some(file), line })
        };
        python().unwrap_or(Self { name: text, file: None, line: None })
    }

    /// A remark such as `[truncated]`, and no function.
    pub fn is_pseudo(&self) -> bool {
        self.name.starts_with('[') && self.name.ends_with(']')
    }
}
