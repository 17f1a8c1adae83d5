"""Every class that a file may hold, under a name that stays when the class is moved or renamed.

Changing a name here, or the fields of a class, changes the format: see docs/saving.md.
"""

from importlib import import_module
from typing import NamedTuple


class Stored(NamedTuple):
    """A class, whose own fields are a dataclass's or the parameters of an estimator.

    A fitted estimator also has all the `fitted` attributes, and all those of one of the `forms`.
    """

    path: str
    fitted: str = ""
    forms: tuple[str, ...] = ("",)

    @property
    def cls(self) -> type:
        """The class at `path` within lowfold, imported only now, since a model needs few."""
        module, _, name = self.path.rpartition(".")
        return getattr(import_module(f"lowfold.{module}"), name)


_ADDITIVE = (
    "_design_effects _encoder _model _turn converged_ dimension_table_ direction_shares_ "
    "feature_importances_ likelihood_ link_ loadings_ n_components_ n_features_in_ n_iter_ "
    "n_outliers_ shapes_ structure_found_"
)
_INVERSE = (
    "_column_labels classes_ components_ dimension_tests_ eigenvalues_ loadings_ mean_ n_clipped_ "
    "n_components_ n_features_in_ n_outliers_ shrinkage_ structure_found_ target_type_"
)

# Models have capitalised names, and their private parts do not.
REGISTRY = {
    "PCA": Stored(
        "decomposition.PCA",
        "_column_labels _moments n_features_in_ n_samples_seen_",
        # A partial_fit to one row has no components yet.
        forms=(
            "",
            "components_ explained_variance_ explained_variance_ratio_ loadings_ mean_ "
            "n_components_ scale_ scrambled_spectrum_ spectrum_ structure_found_",
        ),
    ),
    "PrincipalCurve": Stored(
        "decomposition.PrincipalCurve",
        "_column_labels _coordinates _mesh converged_ length_ n_features_in_ n_iter_ smoothness_",
    ),
    "PrincipalSurface": Stored(
        "decomposition.PrincipalSurface",
        "_column_labels _coordinates _mesh converged_ extent_ n_features_in_ n_iter_ smoothness_",
    ),
    "ProbabilisticPCA": Stored(
        "decomposition.ProbabilisticPCA",
        "_column_labels components_ converged_ explained_variance_ explained_variance_ratio_ "
        "factor_loadings_ loadings_ log_likelihood_ log_likelihood_history_ mean_ n_components_ "
        "n_features_in_ n_iter_ noise_at_floor_ noise_variance_",
    ),
    "SCoTLASS": Stored(
        "decomposition.SCoTLASS",
        "_column_labels _slopes bound_ components_ converged_ explained_variance_ "
        "explained_variance_ratio_ loadings_ mean_ n_components_ n_features_in_ n_iter_ "
        "n_nonzero_ scale_",
    ),
    "Standardised": Stored(
        "decomposition.standardised.Standardised",
        "_column_labels estimator_ mean_ n_features_in_ scale_",
    ),
    "SparsePCA": Stored(
        "decomposition.SparsePCA",
        "_column_labels _slopes components_ converged_ explained_variance_ "
        "explained_variance_ratio_ loadings_ mean_ n_components_ n_features_in_ n_iter_ "
        "n_nonzero_ scale_",
    ),
    "FrechetForest": Stored(
        "frechet.FrechetForest",
        "_column_labels _columns _encoding _trees feature_importances_ importances_ "
        "max_features_ min_samples_split_ n_features_in_ oob_error_ oob_score_ space_ splitter_",
        forms=("_embedded", "_averager"),
    ),
    "GlobalFrechetRegression": Stored(
        "frechet.GlobalFrechetRegression",
        "_column_labels _coordinates _encoding n_features_in_ space_",
        forms=("_coefficients", "_averager _to_coefficients"),
    ),
    "LocalFrechetRegression": Stored(
        "frechet.LocalFrechetRegression",
        "_column_labels _columns _encoding _fit bandwidth_ n_features_in_ space_",
        forms=("_embedded", "_averager"),
    ),
    "AdditiveIndexClassifier": Stored(
        "supervised.AdditiveIndexClassifier", f"{_ADDITIVE} classes_"
    ),
    "AdditiveIndexRegressor": Stored("supervised.AdditiveIndexRegressor", _ADDITIVE),
    "BayesianMixtureOfInverses": Stored(
        "supervised.BayesianMixtureOfInverses",
        "_column_labels _posterior _scale _signs _space classes_ clusters_ components_ "
        "converged_ distances_ effective_sample_size_ inverse_loadings_ is_narrowed_ loadings_ "
        "mean_ n_components_ n_features_in_ n_guarded_ n_iter_ narrowing_variance_ outliers_ "
        "r_hat_ structure_components_ structure_found_ target_type_ variance_",
    ),
    "GradientLearning": Stored(
        "supervised.GradientLearning",
        "_column_labels _summary bandwidth_ classes_ components_ converged_ eigenvalues_ "
        "feature_importances_ kernel_bandwidth_ loadings_ mean_ n_components_ n_features_in_ "
        "n_clipped_ n_iter_ n_outliers_ penalty_ ranking_ structure_found_ target_type_",
    ),
    "LocalizedSIR": Stored("supervised.LocalizedSIR", _INVERSE),
    "MultiTaskGradientLearning": Stored(
        "supervised.MultiTaskGradientLearning",
        "_column_labels _results _task_column bandwidth_ components_ converged_ eigenvalues_ "
        "feature_importances_ kernel_bandwidth_ loadings_ mean_ n_components_ n_features_in_ "
        "n_iter_ penalty_ ranking_ structure_found_ target_type_ task_classes_ task_components_ "
        "n_clipped_ task_importances_ task_penalty_ task_shares_ tasks_",
    ),
    "PHD": Stored("supervised.PHD", _INVERSE),
    "PrincipalFittedComponents": Stored(
        "supervised.PrincipalFittedComponents",
        "_column_labels classes_ components_ converged_ dimension_table_ eigenvalues_ loadings_ "
        "log_likelihood_ mean_ mean_directions_ n_components_ n_features_in_ n_iter_ "
        "n_clipped_ n_outliers_ noise_variance_ shrinkage_ structure_found_ target_type_",
    ),
    "SAVE": Stored("supervised.SAVE", _INVERSE),
    "SIR": Stored("supervised.SIR", _INVERSE),
    "SectionedSIR": Stored("supervised.SectionedSIR", _INVERSE),
    "SubspaceClassifier": Stored(
        "supervised.SubspaceClassifier",
        "_calibration _column_labels _link classes_ n_clipped_scores_ n_features_in_ reducer_",
    ),
    "SubspaceRegressor": Stored(
        "supervised.SubspaceRegressor",
        "_column_labels _is_single _link n_clipped_scores_ n_features_in_ reducer_ shrinkage_",
    ),
    "BayesianLinearRegression": Stored(
        "variational.BayesianLinearRegression",
        "_centre _coefficients _column_labels _coordinates _degrees_of_freedom _unit coef_ "
        "converged_ elbo_ elbo_history_ intercept_ intercept_standard_error_ n_features_in_ "
        "n_iter_ noise_variance_ prior_scales_ standard_errors_",
    ),
    "BayesianLogisticRegression": Stored(
        "variational.BayesianLogisticRegression",
        "_coefficients _column_labels _coordinates _coupling classes_ coef_ converged_ elbo_ "
        "elbo_history_ intercept_ intercept_standard_error_ n_features_in_ n_iter_ prior_scale_ "
        "standard_errors_",
    ),
    "MixedModel": Stored(
        "variational.MixedModel",
        "aic_ boundary_ coding_ coef_ coef_covariance_ converged_ elbo_ elbo_history_ "
        "estimates_ family_ group_effect_sds_ group_effects_ likelihood_is_exact_ "
        "log_likelihood_ method_ n_iter_ n_rows_ random_covariances_ residual_sd_ "
        "standard_errors_",
    ),
    "TopicModel": Stored(
        "variational.TopicModel",
        "_column_labels _n_steps components_ converged_ doc_topic_prior_ elbo_ elbo_history_ "
        "n_features_in_ n_iter_ topic_word_prior_",
    ),
    "VariationalMixture": Stored(
        "variational.VariationalMixture",
        "_column_labels converged_ elbo_ elbo_history_ left_out_ mean_errors_ means_ "
        "n_components_ n_features_in_ n_iter_ posterior_ prior_ weight_errors_ weights_ "
        "whitening_",
    ),
    "ApproximatePosterior": Stored("variational.black_box.posterior.ApproximatePosterior"),
    "AffineInvariant": Stored("spaces.AffineInvariant"),
    "BuresWasserstein": Stored("spaces.BuresWasserstein"),
    "Cholesky": Stored("spaces.Cholesky"),
    "Correlation": Stored("spaces.Correlation"),
    "CustomMetric": Stored("spaces.CustomMetric"),
    "Euclidean": Stored("spaces.Euclidean"),
    "GraphLaplacian": Stored("spaces.GraphLaplacian"),
    "Grassmann": Stored("spaces.Grassmann"),
    "KendallShape": Stored("spaces.KendallShape"),
    "LogCholesky": Stored("spaces.LogCholesky"),
    "LogEuclidean": Stored("spaces.LogEuclidean"),
    "PowerEuclidean": Stored("spaces.PowerEuclidean"),
    "Sphere": Stored("spaces.Sphere"),
    "Wasserstein": Stored("spaces.Wasserstein"),
    "additive_basis": Stored("supervised.additive.basis.Basis"),
    "additive_index": Stored("supervised.additive.model.AdditiveIndexModel"),
    "additive_link": Stored("supervised.additive.link.Link"),
    "bernoulli_likelihood": Stored("supervised.additive.likelihoods.Bernoulli"),
    "bridged_field": Stored("supervised.gaps.BridgedField"),
    "calibration": Stored("supervised.calibration.Calibration"),
    "class_coupling": Stored("variational.regression.coupling.Coupling"),
    "dirichlet": Stored("variational.engine.proportions.Dirichlet"),
    "formula_coding": Stored("variational.mixed.design.Coding"),
    "gaussian_likelihood": Stored("supervised.additive.likelihoods.Gaussian"),
    "gradient_field": Stored("supervised.rkhs_gradients.GradientField"),
    "gradient_summary": Stored("supervised.outer_product.GradientSummary"),
    "index_model": Stored("supervised.index_model.IndexModel"),
    "inverse_mixture": Stored("supervised.mixture.model.Mixture"),
    "inverse_posterior": Stored("supervised.mixture.posterior.Posterior"),
    "inverse_workspace": Stored("supervised.mixture.workspace.Workspace"),
    "kernel": Stored("numerics.kernels.Kernel"),
    "kernel_features": Stored("numerics.kernels.KernelFeatures"),
    "local_linear": Stored("frechet.local_weights.LocalLinear"),
    "mean_link": Stored("supervised.link.MeanLink"),
    "mesh": Stored("decomposition.manifolds.mesh.Mesh"),
    "mixed_estimates": Stored("variational.mixed.uncertainty.Estimates"),
    "mixture_whitening": Stored("variational.mixture.whitening.Whitening"),
    "moments": Stored("numerics.moments.Moments"),
    "multinomial_likelihood": Stored("supervised.additive.likelihoods.Multinomial"),
    "negative_binomial_likelihood": Stored("supervised.additive.likelihoods.NegativeBinomial"),
    "normal_scale": Stored("supervised.mixture.target.NormalScale"),
    "normal_wishart": Stored("variational.mixture.normal_wishart.NormalWishart"),
    "odds_link": Stored("supervised.link.OddsLink"),
    "predictor_encoding": Stored("frechet.predictors.Encoding"),
    "principal_coordinates": Stored("numerics.coordinates.PrincipalCoordinates"),
    "regression_coefficients": Stored("variational.regression.base.Coefficients"),
    "ridge_covariance": Stored("supervised.additive.covariance.Covariance"),
    "searched_mean": Stored("spaces.curved._SearchedMean"),
    "smoother": Stored("numerics.smoother.Smoother"),
    "sum_function": Stored("supervised.multi_task.functions.SumFunction"),
    "table_encoder": Stored("preprocessing.table_encoder.TableEncoder"),
    "task_analysis": Stored("supervised.multi_task.analysis.TaskAnalysis"),
    "task_results": Stored("supervised.multi_task.results.TaskResults"),
    "trees": Stored("frechet.forest_trees.Trees"),
    "tweedie_likelihood": Stored("supervised.additive.likelihoods.Tweedie"),
    "wishart": Stored("variational.engine.precisions.Wishart"),
}
