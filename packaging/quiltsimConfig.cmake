include(${CMAKE_CURRENT_LIST_DIR}/Libraries.cmake)
quiltsim_require_all()
include(${CMAKE_CURRENT_LIST_DIR}/quiltsimTargets.cmake)
