//! HorizontalPodAutoscaler.

use super::Kind;

pub fn v1_kind() -> Kind {
    Kind::builtin("autoscaling", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
}

pub fn kind() -> Kind {
    let schema = skiff_schema::builtin("io.k8s.api.autoscaling.v2.HorizontalPodAutoscaler");
    Kind::new("autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", schema)
}
