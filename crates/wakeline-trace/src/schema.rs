//! How a Rust struct becomes columns. The tables themselves are in [`crate::tables`].

use crate::write::Cells;
use crate::{Table, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Integer,
    Double,
    Boolean,
    Text,
}

/// Every column may hold NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: &'static str,
    pub kind: ColumnType,
}

/// A value that fills one column, or a group of values that fills several.
pub trait Field {
    fn describe(name: &'static str, columns: &mut Vec<Column>);
    fn store(&self, cells: &mut Cells);
}

pub trait Row: Field {
    const TABLE: Table;
}

macro_rules! single_column {
    ($($type:ty as $kind:ident: |$value:ident, $cells:ident| $store:expr;)*) => {$(
        impl Field for $type {
            fn describe(name: &'static str, columns: &mut Vec<Column>) {
                columns.push(Column { name, kind: ColumnType::$kind });
            }

            #[inline(always)]
            fn store(&self, $cells: &mut Cells) {
                let $value = self;
                $store
            }
        }
    )*};
}

single_column! {
    i64 as Integer: |value, cells| cells.number(Some(*value));
    Option<i64> as Integer: |value, cells| cells.number(*value);
    bool as Boolean: |value, cells| cells.number(Some(i64::from(*value)));
    // Adding zero turns -0.0, whose bits stand for NULL, into 0.0.
    Option<f64> as Double: |value, cells| cells.number(value.map(|real| (real + 0.0).to_bits() as i64));
    Text as Text: |value, cells| cells.text(value);
}

impl<T: Field> Field for &T {
    fn describe(name: &'static str, columns: &mut Vec<Column>) {
        T::describe(name, columns);
    }

    #[inline(always)]
    fn store(&self, cells: &mut Cells) {
        T::store(self, cells);
    }
}

/// Declares a struct whose fields are columns, or groups of columns, in order.
macro_rules! columns {
    ($(#[$meta:meta])* $name:ident $(<$life:lifetime>)? { $($field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        pub struct $name $(<$life>)? { $(pub $field: $type,)* }

        impl $(<$life>)? Field for $name $(<$life>)? {
            fn describe(_: &'static str, columns: &mut Vec<Column>) {
                $(<$type>::describe(stringify!($field), columns);)*
            }

            #[inline(always)]
            fn store(&self, cells: &mut Cells) {
                $(self.$field.store(cells);)*
            }
        }
    };
}

/// Declares [`Table`] and the row type of each table.
macro_rules! tables {
    ($($(#[$meta:meta])* $table:ident $name:literal $row:ident<$life:lifetime> $fields:tt)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Table { $($(#[$meta])* $table,)* }

        impl Table {
            pub const ALL: &[Table] = &[$(Table::$table),*];

            /// The table's name in SQL, and its folder in a trace.
            pub fn name(self) -> &'static str {
                match self { $(Table::$table => $name,)* }
            }

            pub fn columns(self) -> Vec<Column> {
                let mut columns = Vec::new();
                match self { $(Table::$table => $row::describe("", &mut columns),)* }
                columns
            }
        }

        $(
            columns! { $(#[$meta])* $row<$life> $fields }

            impl Row for $row<'_> {
                const TABLE: Table = Table::$table;
            }
        )*
    };
}

pub(crate) use {columns, tables};
