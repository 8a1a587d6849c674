//! The look of every table.

use comfy_table::{CellAlignment, ContentLineStyle, LineStyle, Table, TableStyle};

/// Columns for which `is_number` holds are aligned right. The cells must be printable.
pub fn grid(header: &[impl AsRef<str>], rows: Vec<Vec<String>>, is_number: impl Fn(usize) -> bool) -> String {
    const GAP: ContentLineStyle = ContentLineStyle::none().junction(' ');
    const RULE: LineStyle = LineStyle::none().fill('─').junction('─');

    let mut table = Table::new();
    table.load_style(TableStyle::new().header_lines(GAP).header_separator(RULE).content_lines(GAP));
    table.set_header(header.iter().map(AsRef::as_ref)).add_rows(rows);
    for (number, column) in table.column_iter_mut().enumerate() {
        column.set_padding((u16::from(number > 0), 0));
        if is_number(number) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}
