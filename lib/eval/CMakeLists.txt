find_package(OpenMP REQUIRED COMPONENTS CXX)

swav_module(eval PUBLIC swav::device swav::model PRIVATE OpenMP::OpenMP_CXX)
