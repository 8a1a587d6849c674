//! The columns that we read, and the tables that they make up.

macro_rules! columns {
    ($($column:ident $name:literal,)*) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum Column { $($column,)* }

        impl Column {
            pub const ALL: &[Self] = &[$(Self::$column,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$column => $name,)* }
            }
        }
    };
}

columns! {
    Guid "Guid",
    // rocpd's converter gives the counters' Guid this name.
    CountersGuid "Pid",
    Process "Process_Id",
    Thread "Thread_Id",
    Correlation "Correlation_Id",
    Start "Start_Timestamp",
    End "End_Timestamp",
    Label "Kind",
    Domain "Domain",
    Function "Function",
    Agent "Agent_Id",
    Queue "Queue_Id",
    Stream "Stream_Id",
    Dispatch "Dispatch_Id",
    KernelName "Kernel_Name",
    SharedMemory "LDS_Block_Size",
    OldSharedMemory "Group_Segment_Size",
    ScratchMemory "Scratch_Size",
    OldScratchMemory "Private_Segment_Size",
    Registers "VGPR_Count",
    BlockX "Workgroup_Size_X",
    BlockY "Workgroup_Size_Y",
    BlockZ "Workgroup_Size_Z",
    GridX "Grid_Size_X",
    GridY "Grid_Size_Y",
    GridZ "Grid_Size_Z",
    Direction "Direction",
    Source "Source_Agent_Id",
    Destination "Destination_Agent_Id",
    Bytes "Bytes",
    Operation "Operation",
    AllocationSize "Allocation_Size",
    Address "Address",
    CounterName "Counter_Name",
    CounterValue "Counter_Value",
    SampleTime "Sample_Timestamp",
    Instruction "Instruction",
    Comment "Instruction_Comment",
    Issued "Wave_Issued_Instruction",
    Stall "Stall_Reason",
    Waves "Wave_Count",
    Node "Node_Id",
    LogicalNode "Logical_Node_Id",
    AgentType "Agent_Type",
    TotalDuration "TotalDurationNs",
}

impl Column {
    /// Case, spaces and punctuation do not matter.
    pub fn named(heading: &[u8]) -> Option<Self> {
        fn letters(name: &[u8]) -> impl Iterator<Item = u8> {
            name.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase)
        }
        Self::ALL.iter().copied().find(|column| letters(column.name().as_bytes()).eq(letters(heading)))
    }
}

/// In the order in which a folder's tables are read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Agents,
    Calls,
    Kernels,
    Counters,
    Copies,
    Memory,
    Samples,
    Stats,
}

impl Kind {
    /// With the columns that tell it from those after it, and the others that it must have.
    pub const ALL: &[(Self, &[Column], &[Column])] = {
        use Column::*;
        &[
            (Self::Counters, &[CounterName, CounterValue], &[KernelName, Dispatch]),
            (Self::Samples, &[SampleTime, Instruction], &[]),
            (Self::Agents, &[AgentType, LogicalNode], &[Node]),
            (Self::Kernels, &[KernelName], &[Start, End]),
            (Self::Calls, &[Function], &[Domain, Start, End]),
            (Self::Copies, &[Direction], &[Start, End]),
            (Self::Memory, &[Operation], &[Start, End]),
            (Self::Stats, &[TotalDuration], &[]),
        ]
    };
}
