# What is shipped: `make install` and the Debian package, or the Python package when pip builds.
set(summary "Apache Iceberg engine with git-like history, graph sync and archives")

# The pool's threads outlive any call, so the code that they run must never be unloaded.
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
set(shared_link_options LINKER:--version-script=${exports} LINKER:-z,nodelete)
target_link_options(nilas_shared PRIVATE ${shared_link_options})
include(${CMAKE_CURRENT_LIST_DIR}/python.cmake)
if(SKBUILD OR NILAS_SANITIZE)
    return()
endif()

target_include_directories(nilas_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(nilas_shared PROPERTIES EXPORT_NAME nilas)
install(TARGETS nilas nilas_static)
install(TARGETS nilas_shared EXPORT nilas)
install(DIRECTORY include/ TYPE INCLUDE)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/nilas)
install(EXPORT nilas NAMESPACE nilas:: FILE nilasConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(nilasConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/nilasConfigVersion.cmake DESTINATION ${package_folder})

list(TRANSFORM libraries PREPEND -l OUTPUT_VARIABLE private_flags)
list(JOIN private_flags " " private_flags)
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/nilas.pc.in nilas.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/nilas.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Installs what the binary prints for `command` as `file`.
function(nilas_install_output command file)
    get_filename_component(folder ${file} DIRECTORY)
    install(CODE "
        set(root \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\")
        message(STATUS \"Installing: \${root}/${file}\")
        file(MAKE_DIRECTORY \"\${root}/${folder}\")
        execute_process(COMMAND \"$<TARGET_FILE:nilas>\" ${command} OUTPUT_FILE \"\${root}/${file}\" RESULT_VARIABLE failed)
        if(failed)
            message(FATAL_ERROR \"nilas ${command} failed\")
        endif()")
endfunction()

nilas_install_output(man ${CMAKE_INSTALL_MANDIR}/man1/nilas.1)
nilas_install_output("completions bash" ${CMAKE_INSTALL_DATADIR}/bash-completion/completions/nilas)
nilas_install_output("completions zsh" ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions/_nilas)
nilas_install_output("completions fish" ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d/nilas.fish)
install(FILES README.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The nilas maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${summary})
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The nilas command, the C library and its headers.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/dist)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# Loaded on first use, so dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcurl4, libmicrohttpd12")
include(CPack)
