-- What people query. A file has one guid, so an id alone joins two tables.

-- These two are Wakeline's own, and spare the others their joins.
create view event_info as
select event.*, correlation_id as corr_id, string as category
from rocpd_event as event join rocpd_string as text on text.id = category_id;

create view transfers as
select copy.id, copy.guid, category, copy.nid, process.pid, thread.tid,
    copy.start, copy.end, copy.end - copy.start as duration, text.string as name, null as region_name,
    stream_id, queue_id, 'Stream ' || stream_id as stream_name, null as queue_name, size,
    target.name as dst_device, target.absolute_index as dst_agent_abs_index,
    target.logical_index as dst_agent_log_index, target.type_index as dst_agent_type_index,
    target.type as dst_agent_type, dst_address,
    source.name as src_device, source.absolute_index as src_agent_abs_index,
    source.logical_index as src_agent_log_index, source.type_index as src_agent_type_index,
    source.type as src_agent_type, src_address, stack_id, parent_stack_id, corr_id
from rocpd_memory_copy as copy
    join event_info on event_info.id = event_id
    join rocpd_string as text on text.id = name_id
    join rocpd_info_process as process on process.id = copy.pid
    left join rocpd_info_thread as thread on thread.id = copy.tid
    left join rocpd_info_agent as source on source.id = src_agent_id
    left join rocpd_info_agent as target on target.id = dst_agent_id;

create view memory_copies as select * from transfers where category = 'MEMORY_COPY';

create view memory_fills as select * from transfers where category = 'MEMORY_FILL';

create view processes as
select nid, machine_id, system_name, hostname, "release" as system_release, version as system_version,
    process.guid, ppid, pid, init, start, "end", fini, command
from rocpd_info_process as process join rocpd_info_node as node on node.id = nid;

create view threads as
select thread.nid, machine_id, system_name, hostname, "release" as system_release, version as system_version,
    thread.guid, process.ppid, process.pid, tid, thread.start, thread.end, name
from rocpd_info_thread as thread
    join rocpd_info_process as process on process.id = thread.pid
    join rocpd_info_node as node on node.id = thread.nid;

create view regions as
select region.id, region.guid, category, string as name, region.nid, process.pid, thread.tid,
    region.start, region.end, region.end - region.start as duration,
    event_id, stack_id, parent_stack_id, corr_id, event_info.extdata, call_stack, line_info
from rocpd_region as region
    join event_info on event_info.id = event_id
    join rocpd_string as text on text.id = name_id
    join rocpd_info_process as process on process.id = region.pid
    left join rocpd_info_thread as thread on thread.id = region.tid;

create view region_args as
select regions.id, regions.guid, nid, pid, type, arg.name, value
from regions join rocpd_arg as arg using (event_id);

create view samples as
select sample.id, sample.guid, category, string as name, track.nid, process.pid, thread.tid, timestamp,
    event_id, stack_id, parent_stack_id, corr_id, event_info.extdata, call_stack, line_info
from rocpd_sample as sample
    join event_info on event_info.id = event_id
    join rocpd_track as track on track.id = track_id
    join rocpd_string as text on text.id = name_id
    join rocpd_info_process as process on process.id = track.pid
    left join rocpd_info_thread as thread on thread.id = track.tid;

create view sample_regions as
select id, guid, category, name, nid, pid, tid, timestamp as start, timestamp as "end", 0 as duration,
    event_id, stack_id, parent_stack_id, corr_id, extdata, call_stack, line_info
from samples;

create view regions_and_samples as select * from regions union all select * from sample_regions;

create view kernel_symbols as
select symbol.id, symbol.guid, symbol.nid, process.pid, code_object_id, kernel_name, display_name,
    kernel_object, kernarg_segment_size, kernarg_segment_alignment, group_segment_size, private_segment_size,
    sgpr_count, arch_vgpr_count, accum_vgpr_count, symbol.id as kernel_id,
    display_name as formatted_kernel_name, kernel_name as demangled_kernel_name
from rocpd_info_kernel_symbol as symbol join rocpd_info_process as process on process.id = symbol.pid;

create view kernels as
select launch.id, launch.guid, thread.tid, category, text.string as region, display_name as name,
    launch.nid, symbol.pid, absolute_index as agent_abs_index, logical_index as agent_log_index,
    type_index as agent_type_index, agent.type as agent_type, code_object_id, launch.kernel_id, dispatch_id,
    stream_id, queue_id, queue.name as queue, 'Stream ' || stream_id as stream,
    launch.start, launch.end, launch.end - launch.start as duration,
    grid_size_x as grid_x, grid_size_y as grid_y, grid_size_z as grid_z,
    workgroup_size_x as workgroup_x, workgroup_size_y as workgroup_y, workgroup_size_z as workgroup_z,
    launch.group_segment_size as lds_size, launch.private_segment_size as scratch_size,
    arch_vgpr_count as vgpr_count, accum_vgpr_count, sgpr_count,
    symbol.group_segment_size as static_lds_size, symbol.private_segment_size as static_scratch_size,
    stack_id, parent_stack_id, corr_id, event_id, agent_id
from rocpd_kernel_dispatch as launch
    join event_info on event_info.id = event_id
    join kernel_symbols as symbol on symbol.id = launch.kernel_id
    join rocpd_string as text on text.id = region_name_id
    join rocpd_info_queue as queue on queue.id = queue_id
    left join rocpd_info_agent as agent on agent.id = agent_id
    left join rocpd_info_thread as thread on thread.id = launch.tid;

create view pmc_info as
select counter.id, counter.guid, counter.nid, process.pid, absolute_index as agent_abs_index,
    is_constant, is_derived, counter.name, description, block, expression
from rocpd_info_pmc as counter
    join rocpd_info_process as process on process.id = counter.pid
    left join rocpd_info_agent as agent on agent.id = agent_id;

create view counters_collection as
select reading.id, reading.guid, dispatch_id, kernel_id, event_id, corr_id as correlation_id,
    stack_id, parent_stack_id, kernels.pid, tid, kernels.agent_id,
    agent_abs_index, agent_log_index, agent_type_index, agent_type, queue_id,
    grid_x as grid_size_x, grid_y as grid_size_y, grid_z as grid_size_z, grid_x * grid_y * grid_z as grid_size,
    kernels.name as kernel_name, region as kernel_region,
    workgroup_x as workgroup_size_x, workgroup_y as workgroup_size_y, workgroup_z as workgroup_size_z,
    workgroup_x * workgroup_y * workgroup_z as workgroup_size,
    lds_size as lds_block_size, scratch_size, vgpr_count, accum_vgpr_count, sgpr_count,
    counter.name as counter_name, symbol as counter_symbol, component, description, block, expression,
    value_type, pmc_id as counter_id, value, start, "end", is_constant, is_derived, duration, category,
    kernels.nid, reading.extdata, code_object_id
from rocpd_pmc_event as reading
    join kernels using (event_id)
    join rocpd_info_pmc as counter on counter.id = pmc_id;

create view pmc_events as
select id, guid, counter_id as pmc_id, event_id, category, kernel_name as name, nid, pid, dispatch_id,
    start, "end", duration, counter_name, value as counter_value
from counters_collection;

-- A trace has nothing for these three.
create view code_objects as select * from rocpd_info_code_object;

create view memory_allocations as
select allocation.*, "end" - start as duration, category, stack_id, parent_stack_id, corr_id,
    agent.name as agent_name, absolute_index as agent_abs_index, logical_index as agent_log_index,
    type_index as agent_type_index, agent.type as agent_type, null as queue_name, null as stream_name
from rocpd_memory_allocate as allocation
    join event_info on event_info.id = event_id
    left join rocpd_info_agent as agent on agent.id = agent_id;

create view scratch_memory as
select *, type as operation, corr_id as correlation_id, null as alloc_flags
from memory_allocations where level = 'SCRATCH';

-- Durations are in microseconds from here on.
create view top_kernels as
select name, count(*) as total_calls, sum(duration) / 1e3 as total_duration, avg(duration) / 1e3 as average,
    1e2 * sum(duration) / sum(sum(duration)) over () as percentage
from kernels group by name order by 3 desc;

create view top as
select name, count(*) as total_calls, sum(duration) / 1e3 as total_duration, avg(duration) / 1e3 as average,
    1e2 * sum(duration) / sum(sum(duration)) over () as percentage
from (
    select name, duration from kernels
    union all select name, duration from transfers
    union all select name, duration from regions
) group by name order by 3 desc;

create view busy as
with work (agent_id, began, ended) as (
    select agent_id, start, "end" from rocpd_kernel_dispatch
    union all select dst_agent_id, start, "end" from rocpd_memory_copy
), wall (length) as (select max(ended) - min(began) from work)
select agent_id, type, sum(ended - began) as GpuTime, length as WallTime, total(ended - began) / length as Busy
from work join rocpd_info_agent as agent on agent.id = agent_id, wall group by agent_id;
