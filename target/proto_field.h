#pragma once

#include <google/protobuf/message.h>

#include "target/error.h"
#include "target/types.h"

namespace quiltsim {

/// One value in a Protobuf message: a singular field, or an element of a repeated one. Writing to
/// a repeated field appends.
class ProtoField {
 public:
  using Proto = google::protobuf::Message;

  ProtoField(Proto& message, const std::string& name)
      : message_(&message),
        access_(message.GetReflection()),
        field_(message.GetDescriptor()->FindFieldByName(name)) {
    ensure(field_ != nullptr, "{} has no field '{}'", message.GetDescriptor()->name(), name);
  }

  bool present() const { return access_->HasField(*message_, field_); }
  int size() const { return access_->FieldSize(*message_, field_); }
  ProtoField element(int index) const {
    ProtoField one = *this;
    one.element_ = index;
    return one;
  }

#define QUILTSIM_ACCESSORS(Type, name, Name)                                    \
  Type name() const {                                                           \
    return repeated() ? access_->GetRepeated##Name(*message_, field_, element_) \
                      : access_->Get##Name(*message_, field_);                  \
  }                                                                             \
  void put_##name(const Type& value) const {                                    \
    repeated() ? access_->Add##Name(message_, field_, value)                    \
               : access_->Set##Name(message_, field_, value);                   \
  }
  QUILTSIM_ACCESSORS(int64_t, integer, Int64)
  QUILTSIM_ACCESSORS(int32_t, code, Int32)
  QUILTSIM_ACCESSORS(double, real, Double)
  QUILTSIM_ACCESSORS(bool, flag, Bool)
  QUILTSIM_ACCESSORS(int, choice, EnumValue)
  QUILTSIM_ACCESSORS(std::string, text, String)
#undef QUILTSIM_ACCESSORS

  bool is_known_choice() const {
    return field_->enum_type()->FindValueByNumber(choice()) != nullptr;
  }
  Proto& message() const {
    return repeated() ? *access_->MutableRepeatedMessage(message_, field_, element_)
                      : *access_->MutableMessage(message_, field_);
  }
  Proto& put_message() const {
    return repeated() ? *access_->AddMessage(message_, field_) : message();
  }
  const std::string& name() const { return field_->full_name(); }

 private:
  bool repeated() const { return field_->is_repeated(); }

  Proto* message_;
  const google::protobuf::Reflection* access_;
  const google::protobuf::FieldDescriptor* field_;
  int element_ = 0;
};

}  // namespace quiltsim
