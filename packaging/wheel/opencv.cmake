# The settings of the wheel's OpenCV. Little of the program's time is spent in it, so it is
# built for a short compile, with nothing that the build machine happens to have.
function(choose value)
  foreach(name IN LISTS ARGN)
    set(${name} "${value}" CACHE STRING "")
  endforeach()
endfunction()

choose(core,imgproc,imgcodecs,features2d,calib3d BUILD_LIST)
choose(Release CMAKE_BUILD_TYPE)
choose("-O1 -DNDEBUG" CMAKE_C_FLAGS_RELEASE CMAKE_CXX_FLAGS_RELEASE)
choose(lib CMAKE_INSTALL_LIBDIR)
choose(SSE2 CPU_BASELINE)
choose("" CPU_DISPATCH)
choose(ON ENABLE_PRECOMPILED_HEADERS OPENCV_PYTHON_SKIP_DETECTION OPENCV_DISABLE_FILESYSTEM_SUPPORT)
choose(OFF BUILD_SHARED_LIBS BUILD_TESTS BUILD_PERF_TESTS BUILD_opencv_apps BUILD_JAVA ENABLE_CCACHE
  CV_TRACE PARALLEL_ENABLE_PLUGINS CMAKE_FIND_USE_CMAKE_SYSTEM_PATH)

foreach(feature ADE EIGEN FLATBUFFERS IPP ITT LAPACK OPENCL PROTOBUF PTHREADS_PF VA VA_INTEL VTK
    1394 FFMPEG GSTREAMER GTK OBSENSOR V4L JASPER OPENEXR OPENJPEG TIFF
    IMGCODEC_HDR IMGCODEC_PFM IMGCODEC_PXM IMGCODEC_SUNRASTER)
  choose(OFF WITH_${feature})
endforeach()
