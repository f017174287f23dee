// A library with one of everything that the ELF reader looks at.
#include <string>

namespace tensorflow {

struct Base {
  virtual ~Base() {}
  virtual int Run() { return 1; }
  virtual std::string Name() const = 0;
};

struct Imported {
  virtual ~Imported();
  virtual void Step();
};

template <typename T, int N>
T Convert(const std::string&) {
  return N;
}
template long Convert<long, 3>(const std::string&);

}  // namespace tensorflow

namespace {
struct Local : tensorflow::Base, tensorflow::Imported {
  std::string Name() const override { return "local"; }
};
}  // namespace

struct Exported : tensorflow::Base, virtual tensorflow::Imported {
  std::string Name() const override;
};
std::string Exported::Name() const { return "exported"; }

__thread int counter __attribute__((tls_model("initial-exec")));

void* Make() { return counter ? static_cast<void*>(new Local) : new Exported; }
