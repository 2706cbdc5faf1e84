#pragma once

#include "formats/tensors.h"
#include "formats/untrusted_file.h"

namespace swav::formats {

// The files of torch.save and torch.load.

// Whether the file starts as the zip format or the legacy one does.
bool is_pytorch_file(const UntrustedFile& file);

// The tensors of the saved dict and of those within it, whose keys are joined by dots, on the CPU
// wherever they were saved. Nothing in the file is executed. Throws InputError.
Tensors read_pytorch_file(const UntrustedFile& file);

// Writes a plain dict that torch.load(weights_only=True) accepts. Any metadata is a further member
// of the archive, which torch.load ignores.
void write_pytorch_file(const fs::path& path, const Tensors& tensors,
                        const Metadata& metadata = {});

// That metadata; none for a file from torch.save. Throws InputError.
Metadata read_pytorch_metadata(const UntrustedFile& file);

}  // namespace swav::formats
