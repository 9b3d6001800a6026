file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
target_sources(core PRIVATE ${sources})
