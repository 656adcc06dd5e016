/*
 * What the agent relies on of CUPTI's and NVTX's binary interfaces. It is the same in CUPTI 12
 * and 13, whose records only grew at their ends; a test holds it against the headers of both.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* X(ours, value, NVIDIA's) */
#define GT_CUDA_CONSTANTS(X)                                                                       \
	X(IN_USE, 39, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)                              \
	X(SITE_ENTER, 0, CUPTI_API_ENTER)                                                          \
	X(DOMAIN_DRIVER, 1, CUPTI_CB_DOMAIN_DRIVER_API)                                            \
	X(DOMAIN_RUNTIME, 2, CUPTI_CB_DOMAIN_RUNTIME_API)                                          \
	X(DOMAIN_RESOURCE, 3, CUPTI_CB_DOMAIN_RESOURCE)                                            \
	X(DOMAIN_STATE, 6, CUPTI_CB_DOMAIN_STATE)                                                  \
	X(CONTEXT_CREATED, 1, CUPTI_CBID_RESOURCE_CONTEXT_CREATED)                                 \
	X(MODULE_UNLOADING, 7, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING)                         \
	X(NODE_CREATED, 13, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED)                                 \
	X(NODE_CLONED, 20, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED)                                   \
	X(FATAL_ERROR, 1, CUPTI_CBID_STATE_FATAL_ERROR)                                            \
	X(ACTIVITY_COPY, 1, CUPTI_ACTIVITY_KIND_MEMCPY)                                            \
	X(ACTIVITY_FILL, 2, CUPTI_ACTIVITY_KIND_MEMSET)                                            \
	X(ACTIVITY_KERNEL, 10, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)                              \
	X(ACTIVITY_PEER_COPY, 22, CUPTI_ACTIVITY_KIND_MEMCPY2)                                     \
	X(FLUSH_FORCED, 1, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)                                       \
	X(ATTRIBUTE_KILOHERTZ, 13, CU_DEVICE_ATTRIBUTE_CLOCK_RATE)                                 \
	X(ATTRIBUTE_MULTIPROCESSORS, 16, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)                 \
	X(ATTRIBUTE_BUS, 33, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)                                       \
	X(ATTRIBUTE_SLOT, 34, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)                                   \
	X(ATTRIBUTE_DOMAIN, 50, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)                                 \
	X(ATTRIBUTE_MAJOR, 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)                       \
	X(ATTRIBUTE_MINOR, 76, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)                       \
	X(TABLE_OF_CALLBACKS, 1, NVTX_ETID_CALLBACKS)                                              \
	X(MODULE_CORE, 1, NVTX_CB_MODULE_CORE)                                                     \
	X(MODULE_DRIVER, 2, NVTX_CB_MODULE_CUDA)                                                   \
	X(MODULE_RUNTIME, 4, NVTX_CB_MODULE_CUDART)                                                \
	X(MODULE_DOMAINS, 5, NVTX_CB_MODULE_CORE2)                                                 \
	X(MESSAGE_ASCII, 1, NVTX_MESSAGE_TYPE_ASCII)                                               \
	X(MESSAGE_WIDE, 2, NVTX_MESSAGE_TYPE_UNICODE)                                              \
	X(MESSAGE_REGISTERED, 3, NVTX_MESSAGE_TYPE_REGISTERED)

/* X(ours, NVIDIA's struct, type, NVIDIA's member, offset) */
#define GT_CUDA_FIELDS(X)                                                                          \
	X(call_site, CUpti_CallbackData, uint32_t, callbackSite, 0)                                \
	X(call_name, CUpti_CallbackData, const char *, functionName, 8)                            \
	X(call_params, CUpti_CallbackData, const void *, functionParams, 16)                       \
	X(call_result, CUpti_CallbackData, const uint32_t *, functionReturnValue, 24)              \
	X(call_symbol, CUpti_CallbackData, const char *, symbolName, 32)                           \
	X(call_context, CUpti_CallbackData, uint32_t, contextUid, 48)                              \
	X(call_correlation, CUpti_CallbackData, uint32_t, correlationId, 64)                       \
	X(resource_context, CUpti_ResourceData, void *, context, 0)                                \
	X(resource_graph, CUpti_ResourceData, const void *, resourceDescriptor, 16)                \
	X(graph_node, CUpti_GraphData, void *, node, 16)                                           \
	X(graph_original, CUpti_GraphData, void *, originalNode, 24)                               \
	X(state_result, CUpti_StateData, uint32_t, notification.result, 0)                         \
	X(activity_kind, CUpti_Activity, uint32_t, kind, 0)                                        \
	X(kernel_registers, CUpti_ActivityKernel9, uint16_t, registersPerThread, 6)                \
	X(kernel_start, CUpti_ActivityKernel9, uint64_t, start, 16)                                \
	X(kernel_end, CUpti_ActivityKernel9, uint64_t, end, 24)                                    \
	X(kernel_device, CUpti_ActivityKernel9, uint32_t, deviceId, 40)                            \
	X(kernel_stream, CUpti_ActivityKernel9, uint32_t, streamId, 48)                            \
	X(kernel_grid_x, CUpti_ActivityKernel9, uint32_t, gridX, 52)                               \
	X(kernel_grid_y, CUpti_ActivityKernel9, uint32_t, gridY, 56)                               \
	X(kernel_grid_z, CUpti_ActivityKernel9, uint32_t, gridZ, 60)                               \
	X(kernel_block_x, CUpti_ActivityKernel9, uint32_t, blockX, 64)                             \
	X(kernel_block_y, CUpti_ActivityKernel9, uint32_t, blockY, 68)                             \
	X(kernel_block_z, CUpti_ActivityKernel9, uint32_t, blockZ, 72)                             \
	X(kernel_static, CUpti_ActivityKernel9, uint32_t, staticSharedMemory, 76)                  \
	X(kernel_dynamic, CUpti_ActivityKernel9, uint32_t, dynamicSharedMemory, 80)                \
	X(kernel_local, CUpti_ActivityKernel9, uint32_t, localMemoryPerThread, 84)                 \
	X(kernel_correlation, CUpti_ActivityKernel9, uint32_t, correlationId, 92)                  \
	X(kernel_name, CUpti_ActivityKernel9, const char *, name, 104)                             \
	X(kernel_node, CUpti_ActivityKernel9, uint64_t, graphNodeId, 144)                          \
	X(kernel_cluster_x, CUpti_ActivityKernel9, uint32_t, clusterX, 176)                        \
	X(kernel_cluster_y, CUpti_ActivityKernel9, uint32_t, clusterY, 180)                        \
	X(kernel_cluster_z, CUpti_ActivityKernel9, uint32_t, clusterZ, 184)                        \
	GT_CUDA_TRANSFER(X, copy, CUpti_ActivityMemcpy5, 44, 64)                                   \
	GT_CUDA_DIRECTION(X, copy, CUpti_ActivityMemcpy5)                                          \
	GT_CUDA_TRANSFER(X, fill, CUpti_ActivityMemset4, 44, 64)                                   \
	GT_CUDA_TRANSFER(X, peer, CUpti_ActivityMemcpyPtoP4, 60, 72)                               \
	GT_CUDA_DIRECTION(X, peer, CUpti_ActivityMemcpyPtoP4)                                      \
	X(peer_source, CUpti_ActivityMemcpyPtoP4, uint32_t, srcDeviceId, 44)                       \
	X(peer_target, CUpti_ActivityMemcpyPtoP4, uint32_t, dstDeviceId, 52)                       \
	X(event_type, nvtxEventAttributes_t, uint32_t, messageType, 32)                            \
	X(event_message, nvtxEventAttributes_t, const void *, message, 40)                         \
	X(table_function, NvtxExportTableCallbacks, void *, GetModuleFunctionTable, 8)

#define GT_CUDA_TRANSFER(X, ours, theirs, correlation, node)                                       \
	X(ours##_bytes, theirs, uint64_t, bytes, 8)                                                \
	X(ours##_start, theirs, uint64_t, start, 16)                                               \
	X(ours##_end, theirs, uint64_t, end, 24)                                                   \
	X(ours##_device, theirs, uint32_t, deviceId, 32)                                           \
	X(ours##_stream, theirs, uint32_t, streamId, 40)                                           \
	X(ours##_correlation, theirs, uint32_t, correlationId, correlation)                        \
	X(ours##_node, theirs, uint64_t, graphNodeId, node)

#define GT_CUDA_DIRECTION(X, ours, theirs)                                                         \
	X(ours##_direction, theirs, uint8_t, copyKind, 4)                                          \
	X(ours##_source_memory, theirs, uint8_t, srcKind, 5)                                       \
	X(ours##_target_memory, theirs, uint8_t, dstKind, 6)

/* X(our function, module, slot, NVIDIA's name for the slot) */
#define GT_NVTX_SLOTS(X)                                                                           \
	X(mark_event, MODULE_CORE, 1, NVTX_CBID_CORE_MarkEx)                                       \
	X(mark, MODULE_CORE, 2, NVTX_CBID_CORE_MarkA)                                              \
	X(mark_wide, MODULE_CORE, 3, NVTX_CBID_CORE_MarkW)                                         \
	X(start_event, MODULE_CORE, 4, NVTX_CBID_CORE_RangeStartEx)                                \
	X(start, MODULE_CORE, 5, NVTX_CBID_CORE_RangeStartA)                                       \
	X(start_wide, MODULE_CORE, 6, NVTX_CBID_CORE_RangeStartW)                                  \
	X(stop, MODULE_CORE, 7, NVTX_CBID_CORE_RangeEnd)                                           \
	X(push_event, MODULE_CORE, 8, NVTX_CBID_CORE_RangePushEx)                                  \
	X(push, MODULE_CORE, 9, NVTX_CBID_CORE_RangePushA)                                         \
	X(push_wide, MODULE_CORE, 10, NVTX_CBID_CORE_RangePushW)                                   \
	X(pop, MODULE_CORE, 11, NVTX_CBID_CORE_RangePop)                                           \
	X(name_thread, MODULE_CORE, 14, NVTX_CBID_CORE_NameOsThreadA)                              \
	X(name_stream, MODULE_DRIVER, 5, NVTX_CBID_CUDA_NameCuStreamA)                             \
	X(name_stream, MODULE_RUNTIME, 3, NVTX_CBID_CUDART_NameCudaStreamA)                        \
	X(mark_in, MODULE_DOMAINS, 1, NVTX_CBID_CORE2_DomainMarkEx)                                \
	X(start_in, MODULE_DOMAINS, 2, NVTX_CBID_CORE2_DomainRangeStartEx)                         \
	X(stop_in, MODULE_DOMAINS, 3, NVTX_CBID_CORE2_DomainRangeEnd)                              \
	X(push_in, MODULE_DOMAINS, 4, NVTX_CBID_CORE2_DomainRangePushEx)                           \
	X(pop_in, MODULE_DOMAINS, 5, NVTX_CBID_CORE2_DomainRangePop)                               \
	X(register_text, MODULE_DOMAINS, 10, NVTX_CBID_CORE2_DomainRegisterStringA)                \
	X(register_wide, MODULE_DOMAINS, 11, NVTX_CBID_CORE2_DomainRegisterStringW)                \
	X(create_domain, MODULE_DOMAINS, 12, NVTX_CBID_CORE2_DomainCreateA)                        \
	X(create_domain_wide, MODULE_DOMAINS, 13, NVTX_CBID_CORE2_DomainCreateW)

#define GT_CUDA_CONSTANT(ours, value, theirs) ours = value,
enum { GT_CUDA_CONSTANTS(GT_CUDA_CONSTANT) };

#define GT_CUDA_GETTER(ours, theirs, type, member, offset)                                         \
	static inline type ours(const void *p)                                                     \
	{                                                                                          \
		type value;                                                                        \
		__builtin_memcpy(&value, (const char *)p + offset, sizeof value);                  \
		return value;                                                                      \
	}
GT_CUDA_FIELDS(GT_CUDA_GETTER)
