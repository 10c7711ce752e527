#include "gguf/sample.h"

#include "formats/gguf/header.h"

namespace tandem::gguf {

Tensor sample_tensor(const std::string& name, TensorType type, const std::vector<uint64_t>& dims) {
    std::vector<std::byte> bytes(tensor_bytes(name, type, dims));
    uint64_t state = std::hash<std::string>()(name);
    for (std::byte& byte : bytes) {
        state = state * 6364136223846793005 + 1;
        byte = static_cast<std::byte>(state >> 56);
    }
    return make_tensor(name, type, dims, bytes);
}

Container sample_container() {
    Container sample;
    sample.metadata.set("key.text", "hello");
    sample.metadata.set("key.size", 7U);
    sample.metadata.set("key.flag", true);
    sample.metadata.set("key.list", std::vector<std::string>{"one", "", "three"});
    sample.metadata.set("key.real", std::vector<float>{0.5f, -2.0f});
    sample.tensors = {sample_tensor("first", TensorType::F32, {5}), sample_tensor("other", TensorType::Q8_0, {64, 3}),
                      sample_tensor("third", TensorType::F16, {2, 4, 4})};
    return sample;
}

std::string bytes_of(const Tensor& tensor) {
    std::string bytes(tensor.bytes, '\0');
    tensor.read(0, std::as_writable_bytes(std::span(bytes)));
    return bytes;
}

std::string file_image(const Container& container) {
    const FileLayout layout = lay_out(container);
    std::string image = layout.header;
    for (size_t i = 0; i < container.tensors.size(); ++i) {
        image.resize(layout.offsets[i]);
        image += bytes_of(container.tensors[i]);
    }
    image.resize(layout.file_bytes);
    return image;
}

}  // namespace tandem::gguf
