#include "vertices/vertices.h"
