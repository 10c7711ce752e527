// dequantise_blocks TYPE_ID: turns the blocks on standard input into float32 on standard output.
#include <iostream>
#include <iterator>

#include "formats/quant/dequantise.h"

int main(int count, char** words) {
    if (count != 2) return 2;
    const auto type = tandem::gguf::TensorType(std::stoul(words[1]));
    const tandem::gguf::TypeSize size = tandem::gguf::size_of(type);
    if (size.name == nullptr) return 2;
    const std::string blocks(std::istreambuf_iterator<char>(std::cin), {});
    std::vector<float> weights(blocks.size() / size.block_bytes * size.block_weights);
    tandem::quant::dequantise(type, reinterpret_cast<const std::byte*>(blocks.data()), weights);
    std::cout.write(reinterpret_cast<const char*>(weights.data()), std::streamsize(std::span(weights).size_bytes()));
}
