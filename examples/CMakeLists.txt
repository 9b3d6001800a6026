add_executable(minimal minimal.c)
target_link_libraries(minimal systolic_shared)

add_executable(minimal_static minimal.c)
target_link_libraries(minimal_static systolic_static)

add_executable(gpt2 gpt2/generate.c gpt2/tokenizer.c gpt2/model_jit.c)
target_link_libraries(gpt2 systolic_shared)

# Linking this takes the exported step (docs/ahead-of-time.md).
add_library(gpt2_aot OBJECT gpt2/model_aot.c)

add_executable(serve serve/serve.c serve/models.c)
target_link_libraries(serve systolic_shared)
