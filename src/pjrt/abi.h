// The binary interface of a PJRT plugin, as far as this project uses it.
//
// Names are those of XLA's pjrt_c_api.h, which documents their meaning, so that
// tests/check_abi.py can compare every size, offset and constant with a copy of it. Enumerated
// fields are plain ints.
#pragma once

#include "base/macros.h"

enum { PJRT_API_MAJOR = 0, PJRT_API_MINOR = 114 };

// Structures grow at the end. Whether the other side's is new enough to have the field:
#define HAS_FIELD(pointer, field)                                                                  \
  ((pointer)->struct_size >= offsetof(__typeof__(*(pointer)), field) + sizeof(pointer)->field)

// Each plugin defines these for itself.
typedef struct PJRT_Buffer PJRT_Buffer;
typedef struct PJRT_Client PJRT_Client;
typedef struct PJRT_CopyToDeviceStream PJRT_CopyToDeviceStream;
typedef struct PJRT_Device PJRT_Device;
typedef struct PJRT_DeviceDescription PJRT_DeviceDescription;
typedef struct PJRT_Error PJRT_Error; // Starts with a pointer to a PJRT_Error_FunctionTable.
typedef struct PJRT_Event PJRT_Event;
typedef struct PJRT_Executable PJRT_Executable;
typedef struct PJRT_ExecuteContext PJRT_ExecuteContext;
typedef struct PJRT_LoadedExecutable PJRT_LoadedExecutable;
typedef struct PJRT_Memory PJRT_Memory; // Starts with a pointer to a PJRT_Memory_FunctionTable.
typedef struct PJRT_TopologyDescription PJRT_TopologyDescription;

typedef struct PJRT_Extension_Base {
  size_t struct_size;
  int type;
  struct PJRT_Extension_Base *next;
} PJRT_Extension_Base;

#define PJRT_HEAD                                                                                  \
  size_t struct_size;                                                                              \
  PJRT_Extension_Base *extension_start

typedef struct PJRT_Api_Version {
  PJRT_HEAD;
  int major_version;
  int minor_version;
} PJRT_Api_Version;

typedef struct PJRT_Error_FunctionTable {
  size_t struct_size;
  size_t instance_size;
  PJRT_Extension_Base *extension_start;
  void (*destroy)(PJRT_Error *);
  void (*message)(const PJRT_Error *, const char **, size_t *);
  int (*get_code)(const PJRT_Error *);
  void (*for_each_payload)(const PJRT_Error *, void *, void *);
} PJRT_Error_FunctionTable;

typedef struct PJRT_Memory_FunctionTable {
  PJRT_HEAD;
  size_t instance_struct_size;
  void *(*get_user_data)(PJRT_Memory *, const void *);
  void (*set_user_data)(PJRT_Memory *, const void *, void *, void (*)(void *));
} PJRT_Memory_FunctionTable;

enum {
  PJRT_NamedValue_kString,
  PJRT_NamedValue_kInt64,
  PJRT_NamedValue_kInt64List,
  PJRT_NamedValue_kFloat,
  PJRT_NamedValue_kBool,
};

typedef struct PJRT_NamedValue {
  PJRT_HEAD;
  const char *name;
  size_t name_size;
  int type;
  union {
    const char *string_value;
    int64_t int64_value;
    const int64_t *int64_array_value;
    float float_value;
    bool bool_value;
  };
  size_t value_size;
} PJRT_NamedValue;

typedef struct PJRT_Program {
  PJRT_HEAD;
  char *code;
  size_t code_size;
  const char *format;
  size_t format_size;
} PJRT_Program;

enum {
  PJRT_HostBufferSemantics_kImmutableOnlyDuringCall,
  PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes,
  PJRT_HostBufferSemantics_kImmutableZeroCopy,
  PJRT_HostBufferSemantics_kMutableZeroCopy,
};
enum { PJRT_Buffer_MemoryLayout_Type_Tiled, PJRT_Buffer_MemoryLayout_Type_Strides };

typedef struct PJRT_Buffer_MemoryLayout_Tiled {
  PJRT_HEAD;
  const int64_t *minor_to_major;
  size_t minor_to_major_size;
  const int64_t *tile_dims;
  const size_t *tile_dim_sizes;
  size_t num_tiles;
} PJRT_Buffer_MemoryLayout_Tiled;

typedef struct PJRT_Buffer_MemoryLayout_Strides {
  PJRT_HEAD;
  const int64_t *byte_strides;
  size_t num_byte_strides;
} PJRT_Buffer_MemoryLayout_Strides;

typedef struct PJRT_Buffer_MemoryLayout {
  PJRT_HEAD;
  union {
    PJRT_Buffer_MemoryLayout_Tiled tiled;
    PJRT_Buffer_MemoryLayout_Strides strides;
  };
  int type;
} PJRT_Buffer_MemoryLayout;

typedef struct PJRT_LogicalDeviceIds {
  int replica;
  int partition;
} PJRT_LogicalDeviceIds;

typedef struct PJRT_Chunk {
  void *data;
  size_t size;
  void (*deleter)(void *, void *);
  void *deleter_arg;
} PJRT_Chunk;

typedef PJRT_Error *(*PJRT_CallbackError)(int code, const char *message, size_t message_size);

typedef struct PJRT_SendCallbackInfo {
  int64_t channel_id;
  void *user_arg;
  PJRT_Error *(*send_callback)(PJRT_Chunk *, PJRT_CallbackError *, size_t, bool, void *);
} PJRT_SendCallbackInfo;

typedef struct PJRT_RecvCallbackInfo {
  int64_t channel_id;
  void *user_arg;
  void (*recv_callback)(PJRT_CopyToDeviceStream *, void *);
} PJRT_RecvCallbackInfo;

typedef struct PJRT_ExecuteOptions {
  PJRT_HEAD;
  PJRT_SendCallbackInfo **send_callbacks;
  PJRT_RecvCallbackInfo **recv_callbacks;
  size_t num_send_ops;
  size_t num_recv_ops;
  int launch_id;
  const int64_t *non_donatable_input_indices;
  size_t num_non_donatable_input_indices;
  PJRT_ExecuteContext *context;
  const char *call_location;
  size_t num_tasks;
  int *task_ids;
  int64_t *incarnation_ids;
  void *multi_slice_config;
  bool use_major_to_minor_data_layout_for_callbacks;
  void *hlo_output_callbacks;
  size_t num_hlo_output_callbacks;
} PJRT_ExecuteOptions;

#define PJRT_ARGS(name, ...)                                                                       \
  typedef struct PJRT_##name##_Args {                                                              \
    PJRT_HEAD;                                                                                     \
    __VA_ARGS__                                                                                    \
  } PJRT_##name##_Args;

#define FUNCTION PJRT_ARGS
#define VOID_FUNCTION PJRT_ARGS
#define OTHER(name)
#include "pjrt/functions.def"

// Slots that we call in other plugins, and that ours does not fill.
// clang-format off
PJRT_ARGS(TopologyDescription_Create, const char *topology_name; size_t topology_name_size;
          const PJRT_NamedValue *create_options; size_t num_options; PJRT_TopologyDescription *topology;)
PJRT_ARGS(TopologyDescription_Destroy, PJRT_TopologyDescription *topology;)
PJRT_ARGS(Compile, const PJRT_TopologyDescription *topology; const PJRT_Program *program;
          const char *compile_options; size_t compile_options_size; PJRT_Client *client; PJRT_Executable *executable;)
// clang-format on

typedef struct PJRT_Api {
  PJRT_HEAD;
  PJRT_Api_Version pjrt_api_version;
#define FUNCTION(name, ...) PJRT_Error *(*PJRT_##name)(PJRT_##name##_Args *);
#define VOID_FUNCTION(name, ...) void (*PJRT_##name)(PJRT_##name##_Args *);
#define OTHER(name) PJRT_Error *(*PJRT_##name)(void *);
#include "pjrt/functions.def"
} PJRT_Api;
