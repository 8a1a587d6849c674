//! The functions of HSA's two tables, in their order. Versions only add to the ends. `tests/test_hsa.py` checks it.

/// Each after `hsa_`.
pub const CORE: &str = "\
    init shut_down system_get_info system_extension_supported system_get_extension_table iterate_agents \
    agent_get_info queue_create soft_queue_create queue_destroy queue_inactivate \
    queue_load_read_index_scacquire queue_load_read_index_relaxed queue_load_write_index_scacquire \
    queue_load_write_index_relaxed queue_store_write_index_relaxed queue_store_write_index_screlease \
    queue_cas_write_index_scacq_screl queue_cas_write_index_scacquire queue_cas_write_index_relaxed \
    queue_cas_write_index_screlease queue_add_write_index_scacq_screl queue_add_write_index_scacquire \
    queue_add_write_index_relaxed queue_add_write_index_screlease queue_store_read_index_relaxed \
    queue_store_read_index_screlease agent_iterate_regions region_get_info agent_get_exception_policies \
    agent_extension_supported memory_register memory_deregister memory_allocate memory_free memory_copy \
    memory_assign_agent signal_create signal_destroy signal_load_relaxed signal_load_scacquire \
    signal_store_relaxed signal_store_screlease signal_wait_relaxed signal_wait_scacquire \
    signal_and_relaxed signal_and_scacquire signal_and_screlease signal_and_scacq_screl signal_or_relaxed \
    signal_or_scacquire signal_or_screlease signal_or_scacq_screl signal_xor_relaxed signal_xor_scacquire \
    signal_xor_screlease signal_xor_scacq_screl signal_exchange_relaxed signal_exchange_scacquire \
    signal_exchange_screlease signal_exchange_scacq_screl signal_add_relaxed signal_add_scacquire \
    signal_add_screlease signal_add_scacq_screl signal_subtract_relaxed signal_subtract_scacquire \
    signal_subtract_screlease signal_subtract_scacq_screl signal_cas_relaxed signal_cas_scacquire \
    signal_cas_screlease signal_cas_scacq_screl isa_from_name isa_get_info isa_compatible \
    code_object_serialize code_object_deserialize code_object_destroy code_object_get_info \
    code_object_get_symbol code_symbol_get_info code_object_iterate_symbols executable_create \
    executable_destroy executable_load_code_object executable_freeze executable_get_info \
    executable_global_variable_define executable_agent_global_variable_define \
    executable_readonly_variable_define executable_validate executable_get_symbol \
    executable_symbol_get_info executable_iterate_symbols status_string extension_get_name \
    system_major_extension_supported system_get_major_extension_table agent_major_extension_supported \
    cache_get_info agent_iterate_caches signal_silent_store_relaxed signal_silent_store_screlease \
    signal_group_create signal_group_destroy signal_group_wait_any_scacquire signal_group_wait_any_relaxed \
    agent_iterate_isas isa_get_info_alt isa_get_exception_policies isa_get_round_method wavefront_get_info \
    isa_iterate_wavefronts code_object_get_symbol_from_name code_object_reader_create_from_file \
    code_object_reader_create_from_memory code_object_reader_destroy executable_create_alt \
    executable_load_program_code_object executable_load_agent_code_object executable_validate_alt \
    executable_get_symbol_by_name executable_iterate_agent_symbols executable_iterate_program_symbols";

/// Each after `hsa_amd_`.
pub const AMD: &str = "\
    coherency_get_type coherency_set_type profiling_set_profiler_enabled profiling_async_copy_enable \
    profiling_get_dispatch_time profiling_get_async_copy_time profiling_convert_tick_to_system_domain \
    signal_async_handler async_function signal_wait_any queue_cu_set_mask memory_pool_get_info \
    agent_iterate_memory_pools memory_pool_allocate memory_pool_free memory_async_copy \
    memory_async_copy_on_engine memory_copy_engine_status agent_memory_pool_get_info agents_allow_access \
    memory_pool_can_migrate memory_migrate memory_lock memory_unlock memory_fill interop_map_buffer \
    interop_unmap_buffer image_create pointer_info pointer_info_set_userdata ipc_memory_create \
    ipc_memory_attach ipc_memory_detach signal_create ipc_signal_create ipc_signal_attach \
    register_system_event_handler queue_intercept_create queue_intercept_register queue_set_priority \
    memory_async_copy_rect runtime_queue_create_register memory_lock_to_pool \
    register_deallocation_callback deregister_deallocation_callback signal_value_pointer \
    svm_attributes_set svm_attributes_get svm_prefetch_async spm_acquire spm_release spm_set_dest_buffer \
    queue_cu_get_mask portable_export_dmabuf portable_close_dmabuf vmem_address_reserve vmem_address_free \
    vmem_handle_create vmem_handle_release vmem_map vmem_unmap vmem_set_access vmem_get_access \
    vmem_export_shareable_handle vmem_import_shareable_handle vmem_retain_alloc_handle \
    vmem_get_alloc_properties_from_handle agent_set_async_scratch_limit queue_get_info \
    vmem_address_reserve_align enable_logging signal_wait_all memory_get_preferred_copy_engine \
    portable_export_dmabuf_v2 ais_file_write ais_file_read";
