//! The names that readers of rocpd's schema 3 look for. No column is `not null`, since an unknown
//! value stays unknown.

use rusqlite::{Connection, Result};

/// Each has `id`, `guid` and `extdata` besides. A column is an integer, but `$` marks text, `~` a
/// real number and `{` a JSON object.
#[rustfmt::skip]
const TABLES: [(&str, &str); 20] = [
    ("metadata", "$tag $value"),
    ("string", "$string"),
    ("info_node", "hash $machine_id $system_name $hostname $release $version $hardware_name $domain_name"),
    ("info_process", "nid ppid pid init fini start end $command {environment"),
    ("info_thread", "nid ppid pid tid $name start end"),
    ("info_agent", "nid pid $type absolute_index logical_index type_index uuid $name $model_name $vendor_name \
        $product_name $user_name"),
    ("info_queue", "nid pid $name"),
    ("info_stream", "nid pid $name"),
    ("info_pmc", "nid pid agent_id $target_arch event_code instance_id $name $symbol $description \
        $long_description $component $units $value_type $block $expression is_constant is_derived"),
    ("info_code_object", "nid pid agent_id $uri load_base load_size load_delta $storage_type"),
    ("info_kernel_symbol", "nid pid code_object_id $kernel_name $display_name kernel_object kernarg_segment_size \
        kernarg_segment_alignment group_segment_size private_segment_size sgpr_count arch_vgpr_count accum_vgpr_count"),
    ("track", "nid pid tid name_id"),
    ("event", "category_id stack_id parent_stack_id correlation_id {call_stack {line_info"),
    ("arg", "event_id position $type $name $value"),
    ("pmc_event", "event_id pmc_id ~value"),
    ("region", "nid pid tid start end name_id event_id"),
    ("sample", "track_id timestamp event_id"),
    ("kernel_dispatch", "nid pid tid agent_id kernel_id dispatch_id queue_id stream_id start end \
        private_segment_size group_segment_size workgroup_size_x workgroup_size_y workgroup_size_z \
        grid_size_x grid_size_y grid_size_z region_name_id event_id"),
    ("memory_copy", "nid pid tid start end name_id dst_agent_id dst_address src_agent_id src_address size \
        queue_id stream_id region_name_id event_id"),
    ("memory_allocate", "nid pid tid agent_id $type $level start end address size queue_id stream_id event_id"),
];

/// The real tables' names end in `suffix`, and a view gives each its plain name.
pub fn create(database: &Connection, guid: &str, suffix: &str) -> Result<()> {
    for (table, columns) in TABLES {
        let declared = columns.split(' ').chain(["{extdata"]).map(|column| match column.split_at(1) {
            ("$", name) => format!(r#""{name}" text"#),
            ("~", name) => format!(r#""{name}" real"#),
            ("{", name) => format!(r#""{name}" text default '{{}}'"#),
            _ => format!(r#""{column}" integer"#),
        });
        database.execute_batch(&format!(
            "create table rocpd_{table}{suffix} (id integer primary key, guid text default '{guid}', {});
            create view rocpd_{table} as select * from rocpd_{table}{suffix};",
            declared.collect::<Vec<_>>().join(", ")
        ))?;
    }
    database.execute_batch(include_str!("views.sql"))
}
