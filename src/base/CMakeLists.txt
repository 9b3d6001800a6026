file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(core PRIVATE ${sources})
target_link_libraries(core PUBLIC m pthread)
