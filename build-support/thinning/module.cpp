// Uses on the host each kind of thing that extensions take from PyTorch's headers.
#include <torch/extension.h>

#include <ATen/Parallel.h>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/custom_class.h>
#include <torch/library.h>

using namespace torch::indexing;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

static torch::Tensor smooth(const torch::Tensor &x, std::optional<at::Generator> generator) {
    const at::cuda::OptionalCUDAGuard guard(device_of(x));
    TORCH_CHECK(x.is_contiguous(), x.sizes(), x.device(), x.scalar_type(), x.options(), x.layout());
    auto y = (2 * x.index({Slice(1, None), Ellipsis}) + x.mean()).to(torch::kHalf) / 3.0;
    AT_DISPATCH_ALL_TYPES_AND(at::kHalf, y.scalar_type(), "smooth", [&] {
        auto rows = y.accessor<scalar_t, 2>();
        at::parallel_for(0, y.size(0), 1, [&](int64_t begin, int64_t end) {
            for (const auto n : c10::irange(begin, end))
                rows[n][0] = std::max(rows[n][1], rows[n][2]) * 2;
        });
    });
    auto [values, places] = torch::sort(y);
    std::cout << values << (places.sym_numel() > 1) << at::cuda::getCurrentCUDAStream();
    std::unordered_map<c10::Device, std::vector<int64_t>> shapes{{x.device(), x.sizes().vec()}};
    return torch::cat({values, torch::tensor({1.0, 2.0}), at::rand({2}, generator)});
}

struct Smooth : torch::autograd::Function<Smooth> {
    static torch::Tensor forward(AutogradContext *context, torch::Tensor x, int64_t times) {
        context->save_for_backward({x});
        context->saved_data["times"] = times;
        return smooth(x, std::nullopt);
    }
    static variable_list backward(AutogradContext *context, variable_list gradients) {
        return {gradients[0] * context->saved_data["times"].toInt(), torch::Tensor()};
    }
};

struct Counter : torch::CustomClassHolder {
    int64_t count = 0;
    int64_t add(c10::List<int64_t> more) { return count += more.size(); }
};

static torch::Tensor repeated(torch::Tensor x, int64_t times) { return Smooth::apply(x, times); }

TORCH_LIBRARY(sample, m) {
    m.def("repeated(Tensor x, int times) -> Tensor");
    m.class_<Counter>("Counter").def(torch::init<>()).def("add", &Counter::add);
}
TORCH_LIBRARY_IMPL(sample, Autograd, m) { m.impl("repeated", TORCH_FN(repeated)); }

PYBIND11_MODULE(sample, m) {
    m.def("smooth", &smooth, py::arg("x"), py::arg("generator") = py::none());
    m.def("pad", [](torch::Tensor x, at::IntArrayRef widths, at::ScalarType type,
                    c10::Device device) {
        namespace F = torch::nn::functional;
        return F::pad(x.to(device, type), F::PadFuncOptions(widths.vec()).mode(torch::kReflect));
    });
}
