file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(core PRIVATE ${sources})
