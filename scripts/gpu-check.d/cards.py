"""Prints the visible GPUs as JSON. It asks the driver, so it needs no nvidia-smi and no torch."""

import ctypes
import json
import sys


def main() -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        sys.exit("there is no NVIDIA driver here")

    def call(function: str, *arguments: object) -> None:
        if status := driver[function](*arguments):
            reason = ctypes.c_char_p(b"an unknown error")
            driver.cuGetErrorString(status, ctypes.byref(reason))
            sys.exit(f"{function} gives error {status}: {(reason.value or b'').decode()}")

    count, device, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    name = ctypes.create_string_buffer(256)
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    version = ctypes.c_int()
    call("cuDriverGetVersion", ctypes.byref(version))
    cards = []
    for index in range(count.value):
        call("cuDeviceGet", ctypes.byref(device), index)
        call("cuDeviceGetName", name, len(name), device)
        call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
        card = {"name": name.value.decode(), "gigabytes": round(memory.value / 2**30)}
        cards.append(card | {"driver_cuda_version": version.value})
    if not cards:
        sys.exit("the driver shows none")
    print(json.dumps(cards))


if __name__ == "__main__":
    main()
